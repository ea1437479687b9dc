"""Runs `pcc train` commands as one DDP rank, and saves its batch hashes, weights and written paths."""

import hashlib
import json
import os
import pickle
import sys
from pathlib import Path

import torch

from pcc.cli.main import main
from pcc.training.module import CodecModule


def record_batch(module, batch, index):
    batch_hashes.setdefault(module.trainer.default_root_dir, []).append(
        hashlib.sha256(pickle.dumps(batch)).hexdigest()
    )
    set_learning_rate(module, batch, index)


def record_weights(module):
    weights[module.trainer.default_root_dir] = [p.detach().clone() for p in module.parameters()]


def record_write(event, arguments):
    if (
        event == "open"
        and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        and "runs" in Path(str(arguments[0])).parts
    ):
        written_paths.append(str(arguments[0]))


if __name__ == "__main__":
    batch_hashes, weights, written_paths, set_learning_rate = {}, {}, [], CodecModule.on_train_batch_start
    CodecModule.on_train_batch_start, CodecModule.on_train_end = record_batch, record_weights
    sys.addaudithook(record_write)
    report_path, commands = sys.argv[1:]
    for command in json.loads(commands):
        if main(["train", *command]):
            sys.exit(1)
    torch.save({"batches": batch_hashes, "weights": weights, "written": written_paths}, report_path)
