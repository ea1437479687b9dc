"""Generated airborne surveys: parallel scan lines over rolling ground and vegetation."""

import numpy as np

import pcc


def generate_survey(pulse_count, seed=0):
    """Return a cloud in acquisition order, with centimeter coordinates and the fields of a LAS file."""
    rng = np.random.default_rng(seed)
    return_counts = rng.choice([1, 2, 3], pulse_count, p=[0.7, 0.2, 0.1])
    pulses = np.arange(pulse_count).repeat(return_counts)
    counts = return_counts[pulses]
    numbers = np.arange(len(pulses)) - (np.cumsum(return_counts) - return_counts)[pulses] + 1
    lines, columns = np.divmod(pulses, 100)
    z = 20 * lines + columns**2 // 30 + rng.integers(3, size=len(pulses))
    z += (counts - numbers) * 400 + (counts > numbers) * rng.integers(300, size=len(pulses))
    xyz = np.column_stack([35 * columns + z // 5, 40 * lines + 3 * columns - z // 9, z])
    green = (xyz[:, 0] // 40 + rng.integers(4, size=len(z))) % 200
    attributes = {
        "intensity": np.uint16(2000 // counts + rng.integers(200, size=len(z))),
        "return_number": np.uint8(numbers),
        "number_of_returns": np.uint8(counts),
        "classification": np.uint8(2 + 3 * (numbers < counts)),
        "user_data": np.zeros(len(z), np.uint8),
        "point_source_id": np.uint16(7 + pulses // 20),
        "gps_time": 3e8 + (700 * lines + columns) * 2.7e-6,
        "red": np.uint16(green + 20 + rng.integers(2, size=len(z))) * 256,
        "green": np.uint16(green) * 256,
        "blue": np.uint16(green // 2) * 256,
    }
    return pcc.PointCloud(xyz * 0.01, attributes)
