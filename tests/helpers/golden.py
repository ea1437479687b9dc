"""Directories of golden streams, each with a digest of the cloud that it decodes to."""

import hashlib
import json
import os
import subprocess
import sys

import pcc
from pcc.testing import PLAIN_CPU
from tests.helpers.paths import REPOSITORY_ROOT


def compute_digest(cloud):
    arrays = cloud.xyz, *cloud.attributes.values()
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def write_golden_streams(directory, streams):
    directory.mkdir(parents=True, exist_ok=True)
    for name, data in streams.items():
        (directory / f"{name}.pcc").write_bytes(data)
    digests = {name: compute_digest(pcc.decode(data)) for name, data in streams.items()}
    (directory / "points.json").write_text(json.dumps(digests, indent=1) + "\n")


def check_golden_stream(directory, name, threads):
    """Assert that the stream decodes to its recorded digest, and return its bytes."""
    data = (directory / f"{name}.pcc").read_bytes()
    expected = json.loads((directory / "points.json").read_text())[name]
    assert compute_digest(pcc.decode(data, threads=threads)) == expected, f"{name} decodes to another cloud"
    return data


def run_on_generic_cpu(module_name):
    subprocess.run(
        [sys.executable, "-m", module_name], cwd=REPOSITORY_ROOT, check=True, env=os.environ | PLAIN_CPU
    )
