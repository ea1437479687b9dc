"""The order in which each viewer sees the stimuli of a double-stimulus test."""

import random
from collections import Counter
from collections.abc import Sequence

from pcc.errors import PccError
from pcc.evaluation.results import Row


def shuffle_stimuli(stimuli: Sequence[Row], rng: random.Random) -> list[Row]:
    """Return `stimuli` in a random order in which no content occurs twice in a row.

    Raises:
        PccError: No such order exists.
    """
    remaining, order = list(stimuli), list[Row]()
    while remaining:
        most_common, count = Counter(row["content"] for row in remaining).most_common(1)[0]
        if 2 * count > len(remaining) + 1:
            raise PccError(
                f"{most_common} has {count} of the {len(remaining)} pairs, so it would occur twice in a row; "
                "a test needs two or more clouds, with similar numbers of rate points"
            )
        candidates = [row for row in remaining if not order or row["content"] != order[-1]["content"]]
        if 2 * count > len(remaining):  # it must fill every second position from here on
            candidates = [row for row in candidates if row["content"] == most_common]
        order.append(rng.choice(candidates))
        remaining.remove(order[-1])
    return order


def select_training_trials(stimuli: Sequence[Row], first_test_trial: Row, rng: random.Random) -> list[Row]:
    """Return a best, a worst and a median pair, which show viewers the range of the scale.

    Args:
        stimuli: The candidates, which are ranked by D1 PSNR within each content.
        first_test_trial: The trial that follows. The last training trial has another content if possible.
        rng: Selects the contents.
    """
    trials, contents = [first_test_trial], sorted({row["content"] for row in stimuli})
    for quality in (0.5, 0, 1):
        content = rng.choice([name for name in contents if name != trials[0]["content"]] or contents)
        ranked = sorted((row for row in stimuli if row["content"] == content), key=lambda row: row["d1_psnr"])
        trials.insert(0, ranked[int(quality * (len(ranked) - 1))])
    return trials[:-1]
