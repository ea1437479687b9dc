"""The bits per point that the sensor model leaves beside the integers, and the time to fit and code them.

Usage: python benchmarks/sensor_fit.py SWEEP [SWEEP ...]
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pcc
from pcc import sensor

REPETITION_COUNT = 5


def measure_call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Return the result and the shortest wall-clock time in milliseconds."""
    durations = []
    for _ in range(REPETITION_COUNT):
        start = time.perf_counter()
        result = function(*arguments)
        durations.append(time.perf_counter() - start)
    return result, 1000 * min(durations)


def main(paths: list[str]) -> None:
    print("file,lasers,azimuth_period,model_bpp,residual_bpp,cold_fit_ms,warm_fit_ms,encode_ms,decode_ms")
    for path in map(Path, paths):
        points = pcc.read(path).xyz
        fit, cold_ms = measure_call(sensor.fit_sweep, points)
        if fit is None:
            print(f"{path.name},,,,,{cold_ms:.1f},,,")
            continue
        _, warm_ms = measure_call(sensor.fit_sweep, points, 1.0, fit.model)
        model_section = sensor.encode_model(fit.model)
        residuals, encode_ms = measure_call(sensor.encode_residuals, fit.model, fit.indices, points)
        model = sensor.decode_model(model_section)
        decoded, decode_ms = measure_call(sensor.decode_residuals, model, fit.indices, residuals)
        if decoded.tobytes() != points.tobytes():
            raise SystemExit(f"{path}: the decoded points differ from the input")
        rates = (f"{8 * len(section) / len(points):.3f}" for section in (model_section, residuals))
        durations = (f"{value:.1f}" for value in (cold_ms, warm_ms, encode_ms, decode_ms))
        print(path.name, model.laser_count, model.azimuth_period, *rates, *durations, sep=",")


if __name__ == "__main__":
    main(sys.argv[1:])
