"""Corrupt and untrusted model files."""

import json

import pytest
from safetensors.numpy import save_file

import pcc
from pcc.codecs.checkpoint import read_header
from pcc.testing import sphere


@pytest.mark.slow
def test_load_model_rejects_corrupt_and_foreign_files(untrained_pcgc, tmp_path):
    data, path = untrained_pcgc.read_bytes(), tmp_path / "model.safetensors"
    for content, cause in (
        (data[:-9] + b"123456789", "damaged|corrupt"),
        (data[:5000], "not a pcc model"),
        (b"", "not a pcc"),
    ):
        path.write_bytes(content)
        with pytest.raises(pcc.ModelError, match=cause):
            pcc.load_model(path)


@pytest.mark.slow
def test_model_file_cannot_name_code_to_run(untrained_pcgc, tmp_path):
    path = tmp_path / "model.safetensors"
    header = read_header(untrained_pcgc) | {"version": 1, "fingerprint": ""}
    for change, cause in (
        ({"codec": "os.system"}, "not installed"),
        ({"settings": {"_target_": "os.abort"}}, "settings"),
    ):
        save_file({}, path, {"pcc": json.dumps(header | change)})
        with pytest.raises(pcc.ModelError, match=cause):
            pcc.encode(sphere(2), model=path)
