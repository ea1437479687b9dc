"""Seeded mutations of valid streams, decoded in a process with memory and time limits.

`python tests/integration/test_corrupt_streams.py 10000` is the long run. With NUMBA_BOUNDSCHECK=1 and an
empty NUMBA_CACHE_DIR, it also detects out-of-bounds accesses that do not crash.
"""

import faulthandler
import subprocess
import sys
import time
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest

import pcc
from pcc.bitstream.container import TILE_PREFIX, Stream
from pcc.bitstream.primitives import encode_varints
from pcc.codecs.checkpoint import list_models
from pcc.sensor.simulation import SimulationConfig, simulate_sweep
from pcc.testing import sphere

TIMEOUT_SECONDS, MEMORY_HEADROOM_BYTES = 60, 2 << 30
GOLDEN_DIRECTORY = (
    Path(__file__).parents[1] / "golden" / "v1" / "range_image"
)  # this file also runs as a script
SWEEP_CONFIGS = (
    SimulationConfig(16, 300, output="driver", has_dual_returns=True, placeholder=0.0),
    SimulationConfig(8, 1900, 4000, 0.002, "ring", True, "millimetre", "azimuth"),
)


def generate_valid_streams(rng):
    xyz = sphere(9)
    color = dict(zip(("red", "green", "blue"), np.uint8(xyz * 13).T, strict=True))
    colored = pcc.PointCloud(xyz, color | {"label": xyz[:, 0] // 5}, metadata={"site": "here"})
    walk = rng.normal(size=(400, 3)).cumsum(axis=0).astype("f4")
    walk[::50] = np.nan
    scan = pcc.PointCloud(walk, {"time": np.arange(400) / 10, "few": rng.choice(rng.normal(size=9), 400)})
    yield from (
        pcc.encode(colored, **settings) for settings in ({}, {"color_qp": 20}, {"bpp": 0.7}, {"step": 2})
    )
    yield from (pcc.encode(cloud) for cloud in (scan, rng.permutation(np.concatenate([xyz, xyz[:50]]))))
    with mock.patch("pcc.pipeline.tiling.MAX_TILE_POINTS", 500):
        yield pcc.encode(colored)
    for config in SWEEP_CONFIGS:
        simulated = simulate_sweep(rng, config)
        columns = {"intensity": simulated.intensity, "ring": simulated.indices.laser}
        for settings in ({}, {"max_error": 0.02}, {"bpp": 4}):
            yield (data := pcc.encode(pcc.PointCloud(simulated.points, columns), **settings))
            assert "calibration" in pcc.info(data)["parts"]
    yield (GOLDEN_DIRECTORY / "las.pcc").read_bytes()
    yield from (path.read_bytes() for path in sorted(GOLDEN_DIRECTORY.with_name("survey").glob("*.pcc")))
    names = [model["name"] for model in list_models()]
    for name in (name for name in names if "-r" not in name or name.endswith("-r2")):
        yield pcc.encode(xyz, model=name, reorder=True)


def mutate_bytes(data, rng):
    index = int(rng.integers(min(len(data), rng.choice([12, 60, len(data) + 1])) or 1))
    head, tail = data[:index], data[index:]
    return [
        head + bytes([tail[0] ^ 1 << rng.integers(8)] if tail else []) + tail[1:],
        head + rng.bytes(1) + tail[1:],
        head + encode_varints([2 ** int(rng.integers(63)) - 1]) + tail[1:],
        head + rng.bytes(len(tail)),
        head + tail[rng.integers(1, 9) :],
        head,
    ][rng.integers(6)]


def mutate_section(data, rng):
    """Mutate one section, or sometimes the body, and fix the framing so that its decoder is reached."""
    if rng.random() < 0.25:
        body = mutate_bytes(data[:-4], rng)
        return body + zlib.crc32(body).to_bytes(4, "little")
    stream = Stream.from_bytes(data)
    name = rng.choice(list(stream.sections))
    section = (mutate_section if name.startswith(TILE_PREFIX) else mutate_bytes)(stream.sections[name], rng)
    return replace(stream, sections=stream.sections | {name: section}).to_bytes()


def main(count):
    import resource

    streams, outcomes, max_seconds = list(generate_valid_streams(np.random.default_rng(0))), Counter(), 0
    for data in streams:
        pcc.decode(data)  # loads the kernels
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MEMORY_HEADROOM_BYTES,) * 2)
    for seed in range(count):
        rng, repair = np.random.default_rng(seed), seed % 2
        original = streams[seed // 2 % len(streams)]
        while (data := (mutate_section if repair else mutate_bytes)(original, rng)) == original:
            pass
        faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
        start_time = time.perf_counter()
        try:
            pcc.decode(data)
            outcome = "decoded"
        except pcc.PccError as error:
            outcome = "out of memory" if "not enough memory" in str(error) else "rejected"
        except BaseException as error:
            error.add_note(f"mutation {seed}")
            raise
        max_seconds = max(max_seconds, time.perf_counter() - start_time)
        outcomes["repaired" if repair else "unrepaired", outcome] += 1
    print(dict(outcomes), f"slowest {max_seconds:.1f} s")
    assert outcomes["unrepaired", "rejected"] == count // 2
    assert not outcomes["repaired", "out of memory"]


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit needs Linux")
def test_decode_survives_corrupt_streams():
    subprocess.run([sys.executable, "-X", "faulthandler", __file__, "600"], check=True)


@pytest.mark.parametrize(("point_count", "cause"), [(2**40, "limit is"), (2**30, "in a tile")])
def test_decode_rejects_excessive_point_count(point_count, cause):
    stream = Stream.from_bytes(pcc.encode(sphere(3) / 7))
    with pytest.raises(pcc.StreamError, match=cause):
        pcc.decode(replace(stream, point_count=point_count).to_bytes())


if __name__ == "__main__":
    main(int(sys.argv[1]))
