"""Votes on the five-grade impairment scale, and their mean opinion scores (MOS)."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from pcc.errors import PccError, prefix_errors
from pcc.evaluation.results import Row
from pcc.utils.csv_input import parse_number, read_csv

TRAINING = "training"  # the stimulus name of a training trial, whose vote is ignored


def read_votes(paths: Sequence[Path], stimuli: Sequence[str]) -> dict[str, dict[str, float]]:
    """Return the votes by stimulus and viewer. Blank votes and training trials are skipped.

    Args:
        paths: CSV files with the columns `viewer`, `stimulus` and `vote`.
        stimuli: The names of the study's stimuli.
    """
    votes: dict[str, dict[str, float]] = {name: {} for name in stimuli}
    for path in paths:
        with prefix_errors(path):
            for row in read_csv(path, ["viewer", "stimulus", "vote"]):
                viewer, stimulus = row["viewer"].casefold(), row["stimulus"].lower()
                if stimulus == TRAINING or not row["vote"]:
                    continue
                if not (viewer and stimulus):
                    raise PccError(f"the row {list(row.values())} names no viewer or no stimulus")
                if stimulus not in votes:
                    raise PccError(f"the study has no stimulus {row['stimulus']!r}")
                if not 1 <= (vote := parse_number(row, "vote")) <= 5:
                    raise PccError(f"votes must be from 1 to 5, and {viewer} gave {stimulus} {row['vote']}")
                if viewer in votes[stimulus]:
                    raise PccError(f"{viewer} voted twice on {stimulus}")
                votes[stimulus][viewer] = vote
    return votes


def compute_mos(votes: Sequence[float]) -> Row:
    """Return the MOS of two or more `votes`, and the half-width of its 95% Student's t interval."""
    half_width = stats.t.ppf(0.975, len(votes) - 1) * np.std(votes, ddof=1) / math.sqrt(len(votes))
    return {"votes": len(votes), "mos": float(np.mean(votes)), "mos_ci": float(half_width)}
