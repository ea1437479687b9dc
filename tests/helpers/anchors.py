"""Helpers for tests of external codecs."""

import csv
import os
import shutil
import sys

import pytest

requires_tmc3 = pytest.mark.skipif(
    not shutil.which(os.environ.get("PCC_TMC3") or "tmc3"), reason="there is no tmc3 on PATH or in PCC_TMC3"
)
COPY_COMMAND = f"'{sys.executable}' -c 'import shutil, sys; shutil.copy(*sys.argv[1:3])'"


def read_baseline(shared, name, cloud):
    with (shared / "baselines" / f"{name}.csv").open() as file:
        return [row for row in csv.DictReader(file) if cloud in row["file"]]
