import contextlib
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import pcc
from pcc.io import READERS, WRITERS

PLY_TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]
NAMES = st.sampled_from(["Größe", "normal", "X", "intensity", "a.b", "data"])


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


def write_and_read(path, cloud, **options):
    pcc.write(path, cloud, **options)
    return pcc.read(path)


def describe_bits(values):
    return values.dtype, values.shape, values.tobytes()


def create_sweep(count=50):
    values = np.random.default_rng(0).integers(0, 1 << 20, (count, 4)).astype("f4") / 8
    return pcc.PointCloud(values[:, :3], {"intensity": values[:, 3]})


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".npy", ".h5"])
@given(data=st.data(), count=st.integers(0, 4), name=NAMES, width=st.sampled_from([(), (2,), (3,)]))
def test_binary_round_trip_keeps_every_bit(directory, suffix, data, count, name, width):
    def draw(shape):
        code = data.draw(st.sampled_from(PLY_TYPES + ["i8", "u8"] * (suffix != ".ply")))
        return data.draw(arrays(f"u{code[1]}", shape)).view(code)

    cloud = pcc.PointCloud(draw((count, 3)), {name: draw((count, *width))})
    restored = write_and_read(directory / f"a{suffix}", cloud)
    assert describe_bits(restored.xyz) == describe_bits(cloud.xyz)
    assert {key: describe_bits(values) for key, values in restored.attributes.items()} == {
        name: describe_bits(cloud.attributes[name])
    }


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".npy", ".h5", ".bin"])
def test_binary_round_trip_keeps_signaling_nan_and_negative_zero(tmp_path, suffix):
    special_values = np.array([[0x7F800001, 0xFFA01234, 0x80000000]], "u4").view("f4")
    restored = write_and_read(
        tmp_path / f"a{suffix}", pcc.PointCloud(special_values, {"intensity": special_values[:, 1]})
    )
    assert (describe_bits(restored.xyz), describe_bits(restored.attributes["intensity"])) == (
        describe_bits(special_values),
        describe_bits(special_values[:, 1]),
    )


@pytest.mark.parametrize("suffix", [".csv", ".xyz"])
@given(
    data=st.data(),
    count=st.integers(0, 4),
    name=NAMES | st.sampled_from(["=1+1", "a, b; c", '"q"', "'s", "7", "# n", "nan", "a b"]),
    codes=st.tuples(*[st.sampled_from([*PLY_TYPES, "i8", "u8"])] * 2),
)
def test_text_round_trip_keeps_values_and_names(directory, suffix, data, count, name, codes):
    xyz, values = (
        data.draw(arrays(code, shape, elements={"allow_nan": False}))
        for code, shape in zip(codes, [(count, 3), count], strict=True)
    )
    if codes[0] == "u8":
        xyz >>= np.uint64(1)
    restored = write_and_read(directory / f"a{suffix}", pcc.PointCloud(xyz, {name: values}))
    assert (repr(restored.xyz.tolist()), list(restored.attributes)) == (repr(xyz.tolist()), [name])
    assert restored.attributes[name].tolist() == values.tolist()


def test_write_csv_escapes_formula_in_header(tmp_path):
    pcc.write(tmp_path / "a.csv", pcc.PointCloud([[1, 2, 3]], {"=A1": [4], "@b": [5]}))
    assert (tmp_path / "a.csv").read_text() == "x,y,z,'=A1,'@b\n1,2,3,4,5\n"


@pytest.mark.parametrize("suffix", WRITERS)
def test_write_accepts_drop_option_from_its_error(tmp_path, suffix):
    cloud = create_sweep()
    cloud.xyz = cloud.xyz + np.random.default_rng(1).random((50, 3))
    cloud.attributes |= {"ring": np.arange(50), "a\nb": np.ones(50), "text": np.full(50, "a")}
    cloud.unread = ("faces",)
    with pytest.raises(pcc.FormatError) as error_info:
        pcc.write(tmp_path / f"a{suffix}", cloud)
    assert not list(tmp_path.iterdir())
    (option,) = shlex.split(re.search(r"pass --drop (.*) \(drop=", str(error_info.value), re.S)[1])
    dropped = set(option.split(","))
    assert ("precision" in dropped) == (suffix in (".las", ".laz", ".bin", ".pcd.bin"))
    assert dropped - {"precision"} == {"faces", "a\nb", "text"} | (
        {"ring"} if suffix in (".bin", ".pts", ".ptx") else set()
    )
    restored = write_and_read(tmp_path / f"a{suffix}", cloud, drop=option)
    assert np.abs(restored.xyz - cloud.xyz).max() <= (0.01 if "precision" in dropped else 0)
    for name in cloud.attributes.keys() - dropped:
        assert np.array_equal(restored.attributes[name], cloud.attributes[name])


def test_write_widens_types_and_rejects_rounding(tmp_path):
    restored = write_and_read(tmp_path / "a.ply", pcc.PointCloud([[1, 2, 3]], {"t": [2**53], "on": [True]}))
    assert (restored.xyz.dtype, restored.attributes["t"].tolist(), restored.attributes["on"].tolist()) == (
        "i4",
        [2**53],
        [1],
    )
    with pytest.raises(pcc.FormatError, match="--drop precision"):
        pcc.write(tmp_path / "a.ply", pcc.PointCloud([[1, 2, 3]], {"t": [2**53 + 1]}))


def test_pcd_round_trip_keeps_shape_and_viewpoint(tmp_path):
    metadata = {"shape": [2, 3], "pcd": {"viewpoint": [1e20, 2, 3, 0, 1, 0, 0]}}
    assert (
        write_and_read(tmp_path / "a.pcd", pcc.PointCloud(np.ones((6, 3)), metadata=metadata)).metadata
        == metadata
    )
    assert (
        "shape"
        not in write_and_read(tmp_path / "a.pcd", pcc.PointCloud(np.ones((5, 3)), metadata=metadata)).metadata
    )


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["a", "scales"]), inner),
    max_leaves=6,
)
METADATA_KEYS = {
    "las": [
        "scales",
        "version",
        "point_format",
        "vlrs",
        "evlrs",
        "date",
        "uuid",
        "extra_dimensions",
        "global_encoding",
        "source",
        "extra_point_bytes",
        "trailing_bytes",
        "waveform_start",
        "header_size",
    ],
    "pcd": ["axes", "viewpoint"],
    "hdf5": ["axes", "dataset", "columns"],
    "bin": [".bin"],
    "shape": [],
    "crs": [],
}


@pytest.mark.parametrize(
    ("suffix", "key"),
    [
        (".laz", "las"),
        (".las", "crs"),
        (".ply", "las"),
        (".pcd", "pcd"),
        (".pcd", "shape"),
        (".h5", "hdf5"),
        (".bin", "bin"),
    ],
)
@given(data=st.data(), invalid_value=JSON)
def test_write_rejects_or_ignores_invalid_metadata(directory, suffix, key, data, invalid_value):
    cloud, position = create_sweep(4), data.draw(st.sampled_from([*METADATA_KEYS[key], None]))
    cloud.metadata = {
        key: {"scales": [1] * 3, "offsets": [0] * 3, position: invalid_value} if position else invalid_value
    }
    try:
        pcc.write(directory / f"a{suffix}", cloud)
    except pcc.FormatError:
        return
    assert np.array_equal(pcc.read(directory / f"a{suffix}").xyz, cloud.xyz)


@pytest.mark.parametrize("suffix", READERS)
def test_read_rejects_empty_or_foreign_file(tmp_path, suffix):
    for data in [b"\x89PNG\r\n\x1a\n\0" * 51] + [b""] * (not suffix.endswith(".bin")):
        (tmp_path / f"a{suffix}").write_bytes(data)
        with pytest.raises(pcc.FormatError, match=re.escape(f"a{suffix}: ")):
            pcc.read(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".laz", ".npy", ".h5", ".pts"])
def test_read_rejects_truncated_file(tmp_path, suffix):
    pcc.write(path := tmp_path / f"a{suffix}", create_sweep())
    original_bytes = path.read_bytes()
    for length in range(1, len(original_bytes) - 20, len(original_bytes) // 25):
        path.write_bytes(original_bytes[:length])
        with pytest.raises(pcc.FormatError):
            pcc.read(path)


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".laz", ".npy", ".csv", ".pts"])
@given(position=st.integers(0, 700), invalid_value=st.binary(min_size=1, max_size=4))
def test_read_raises_only_format_error_for_corrupt_file(directory, suffix, position, invalid_value):
    pcc.write(path := directory / f"a{suffix}", create_sweep())
    original_bytes = path.read_bytes()
    path.write_bytes(
        original_bytes[:position] + invalid_value + original_bytes[position + len(invalid_value) :]
    )
    with contextlib.suppress(pcc.FormatError):
        assert len(pcc.read(path)) <= 51


FULL_DISK = """
import resource, sys, numpy, pcc
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
for path in sys.argv[1:]:
    try:
        pcc.write(path, numpy.random.default_rng(0).integers(0, 9999, (20000, 3)))
    except pcc.PccError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it limits the size of files with setrlimit")
@pytest.mark.slow
def test_write_reports_full_disk_and_keeps_existing_file(tmp_path):
    paths = [tmp_path / f"a{suffix}" for suffix in WRITERS]
    for path in paths:
        path.write_text("old")
    run = subprocess.run([sys.executable, "-B", "-c", FULL_DISK, *paths], capture_output=True, text=True)
    causes = {".e57": "cannot write it as E57: write() failed (ErrorWriteFailed)"}  # its library has no errno
    expected = [f"{path}: {causes.get(path.suffix, 'File too large')}" for path in paths]
    assert (run.stdout.splitlines(), run.stderr) == (expected, "")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"] * len(paths)
