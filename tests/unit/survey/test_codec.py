from contextlib import suppress

import numpy as np
import pytest

from pcc.bitstream.primitives import ByteReader
from pcc.errors import StreamError
from pcc.survey.codec import decode_survey, encode_survey, sort_by_acquisition
from pcc.survey.permutation import decode_permutation, encode_permutation
from pcc.survey.timing import UNIT_PERIOD, estimate_periods


def encode_random_columns(seed):
    """Return noise, walks and constants over the whole range of each column, their bounds and their code."""
    rng = np.random.default_rng(seed)
    row_count, columns = int(rng.choice([1, 2, 5, 300])), []
    for max_bits in (32, 32, 32, 55, 4, 4, 55, 16, 8):
        max_value = (1 << int(rng.choice([0, 1, rng.integers(max_bits), max_bits]))) - 1
        noise = rng.integers(max_value + 1, size=row_count)
        walk = np.minimum(noise[0] + rng.integers(3, size=row_count).cumsum(), max_value)
        columns.append([noise, walk, max_value * (noise & 1)][rng.integers(3)])
    max_values = [int(column.max()) for column in columns]
    rows, has_pulse_times = sort_by_acquisition(columns[3], columns[4], columns[8] & 1)
    return columns, max_values, encode_survey(columns, max_values, rows, has_pulse_times, seed % 8 == 0)


@pytest.mark.parametrize("seed", range(40))
def test_survey_round_trips_arbitrary_columns(seed):
    columns, max_values, data = encode_random_columns(seed)
    np.testing.assert_array_equal(decode_survey(ByteReader(data), len(columns[0]), max_values), columns)


@pytest.mark.parametrize("seed", range(1, 8))
def test_decode_survey_rejects_or_bounds_corrupt_data(seed):
    (columns, max_values, data), rng = encode_random_columns(seed), np.random.default_rng(seed)
    for index in rng.integers(len(data), size=20):
        with suppress(StreamError):
            reader = ByteReader(data[:index] + rng.bytes(1) + data[index + 1 :])
            decoded = np.array(decode_survey(reader, len(columns[0]), max_values))
            assert decoded.min() >= 0
            assert (np.delete(decoded.max(axis=1) - max_values, [4, 5]) <= 0).all()


def test_permutation_codes_two_interleaved_runs_in_few_bits():
    ranks = np.argsort(np.random.default_rng(0).integers(2, size=8000), kind="stable")
    data = encode_permutation(ranks, False)
    np.testing.assert_array_equal(decode_permutation(data, len(ranks), False), ranks)
    assert 8 * len(data) < 1.2 * len(ranks)  # the entropy is 1 bit per row


def test_estimate_periods_finds_period_of_thinned_pulses():
    pulses = np.random.default_rng(0).integers(20, 200, 4000).cumsum()
    (period,) = estimate_periods(np.rint(pulses * 33.3).astype(np.int64))
    assert period / UNIT_PERIOD == pytest.approx(33.3, abs=1e-3)
