"""LAS and LAZ files keep every byte, and edited clouds get a correct header."""

import io
import json
import struct

import laspy
import lazrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pcc
from pcc.io import resolve_output_path
from pcc.io.las import header as las_header
from tests.helpers.las_files import (
    POINT_SIZES,
    build_las,
    create_records,
    describe_las,
    pack_descriptor,
    pack_record,
    parse_las,
    read_point_records,
)
from tests.helpers.paths import TESTS_DIRECTORY

DATA_DIRECTORY = TESTS_DIRECTORY / "data"
FAULT_NAMES = [
    "dual_channel_pf9.laz",
    "wave_pf9_two_channels.laz",
    "wave_pf4.laz",
    "two_eb_vlrs.las",
    "software_32.las",
    "latin1_vlr_desc.las",
    "legacy_count_14.las",
    "latin1_eb_desc.las",
    "pointwise.laz",
]
CRS_RECORD = pack_record(b"LASF_Projection", 2112, b'PROJCS["test"]\0')


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("las")


def read_bytes(directory, data, name="input.las"):
    (directory / name).write_bytes(data)
    cloud = pcc.read(directory / name)
    cloud.metadata = json.loads(json.dumps(cloud.metadata, allow_nan=False))
    return cloud


def write_bytes(directory, cloud, name="output.las", **options):
    pcc.write(directory / name, cloud, **options)
    return (directory / name).read_bytes()


@pytest.mark.parametrize("name", FAULT_NAMES)
def test_cli_round_trip_keeps_header_and_records(cli, tmp_path, name):
    cli("encode", DATA_DIRECTORY / "faults" / name, "a.pcc")
    cli("decode", "a.pcc", name)
    expected, actual = (DATA_DIRECTORY / "faults" / name).read_bytes(), (tmp_path / name).read_bytes()
    assert describe_las(actual) == describe_las(expected)
    assert actual == expected or name == "pointwise.laz"  # which is rewritten in chunks


def test_reader_names_dimensions_of_every_extra_bytes_record():
    attributes = pcc.read(DATA_DIRECTORY / "faults/two_eb_vlrs.las").attributes
    assert "confidence" in attributes
    assert "ExtraBytes" not in attributes


@st.composite
def generate_las(draw):
    """Files with arbitrary bytes wherever the format allows them, and with false bounds and return counts."""
    minor = draw(st.integers(0, 5))
    point_format = draw(st.integers(0, (1, 1, 3, 5, 10, 10)[minor]))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))

    def draw_records(extended):
        fields = st.tuples(
            st.binary(max_size=16), st.integers(0, 65535), st.binary(max_size=40), st.binary(max_size=32)
        )
        reserved = draw(st.sampled_from([0, 0xAABB]))
        return [pack_record(*values, reserved, extended) for values in draw(st.lists(fields, max_size=3))]

    vlrs, evlrs = draw_records(False), draw_records(True) if minor >= 4 else []
    extra_size = draw(st.sampled_from([0, 0, 1, 5, 300]))
    names = st.sampled_from([b"red", b"x", b"", b"a", b"intensity", b"n" * 32]) | st.binary(max_size=32)
    for data_type in draw(st.lists(st.integers(0, 30), max_size=4)):
        options = draw(st.integers(1, 31))
        element_size = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8)[(data_type - 1) % 10]
        extra_size += element_size * ((data_type + 9) // 10) if data_type else options
        descriptor = pack_descriptor(data_type, draw(names), options, random.bytes(156))
        vlrs.insert(draw(st.integers(0, len(vlrs))), pack_record(b"LASF_Spec", 4, descriptor))
    template = bytearray(random.bytes(393))
    template[227:243] = bytes(16) if draw(st.booleans()) else template[227:243]
    return build_las(
        create_records(draw(st.integers(0, 30)), POINT_SIZES[point_format] + extra_size, random.integers(99)),
        minor,
        point_format,
        vlrs,
        evlrs,
        template,
        scales=draw(st.tuples(*[st.sampled_from([0.01, 1e-7, 0.00025, 1 / 3, -2.0, 1e-10])] * 3)),
        offsets=draw(st.tuples(*[st.floats(-1e7, 1e7)] * 3)),
        padding=draw(st.tuples(*[st.binary(max_size=9)] * 4)),
    )


@pytest.mark.slow
@settings(max_examples=150)
@given(data=generate_las())
def test_generated_las_round_trips_byte_for_byte(directory, data):
    assert write_bytes(directory, read_bytes(directory, data)) == data


@pytest.mark.slow
@settings(max_examples=80)
@given(data=generate_las())
def test_generated_las_round_trips_through_laz(directory, data):
    compressed = write_bytes(directory, read_bytes(directory, data), "output.laz")
    cloud = read_bytes(directory, compressed, "input.laz")
    assert write_bytes(directory, cloud, "output.laz") == compressed
    restored = write_bytes(directory, cloud)
    pointers = slice(227, {3: 235, 4: 243, 5: 243}.get(data[25], 227))  # unused ones may be reset
    assert (
        restored[: pointers.start] + restored[pointers.stop :]
        == data[: pointers.start] + data[pointers.stop :]
    )
    assert describe_las(restored) == describe_las(data)


@pytest.mark.parametrize("point_format", range(11))
def test_laszip_reads_every_point_format(tmp_path, point_format):
    records = create_records(300, POINT_SIZES[point_format] + 3)
    cloud = read_bytes(tmp_path, build_las(records, 4, point_format))
    assert read_point_records(write_bytes(tmp_path, cloud, "a.laz")) == records.tobytes()


def build_waveform_las(minor):
    packets = pack_record(b"LASF_Spec", 65535, bytes(range(256)), extended=True)
    options = {"evlrs": [packets]} if minor == 4 else {"padding": (b"", b"", b"", packets)}
    template = bytes(6) + b"\2" + bytes(386)
    return build_las(
        create_records(9, 57), minor, 4, template=template, waveform_offset=0, **options
    ), packets


@pytest.mark.parametrize("minor", [3, 4])
def test_las_round_trip_keeps_and_locates_waveform_packets(tmp_path, minor):
    data, packets = build_waveform_las(minor)
    cloud = pcc.decode(pcc.encode(read_bytes(tmp_path, data)))
    assert write_bytes(tmp_path, cloud) == data
    for name in ("a.las", "a.laz"):
        output = write_bytes(tmp_path, cloud.select(slice(4)), name)
        assert output[struct.unpack_from("<Q", output, 227)[0] :] == packets


@pytest.mark.parametrize("minor", [3, 4])
def test_waveform_packets_are_dropped_only_on_request(tmp_path, monkeypatch, minor):
    data, packets = build_waveform_las(minor)
    cloud = read_bytes(tmp_path, data)
    with pytest.raises(pcc.FormatError, match="--drop waveforms"):
        pcc.write(tmp_path / "a.h5", cloud)
    expected = write_bytes(tmp_path, cloud, drop="waveforms")
    assert (len(expected), expected[6], expected[227:235]) == (len(data) - len(packets), 0, bytes(8))
    monkeypatch.setattr(las_header, "MAX_WAVEFORM_BYTES", 100)
    cloud = read_bytes(tmp_path, data)
    with pytest.raises(pcc.PccError, match="--drop waveforms"):
        pcc.encode(cloud)
    assert write_bytes(tmp_path, cloud, drop="waveforms") == expected


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize(("minor", "point_format"), [(0, 1), (2, 3), (4, 1), (4, 6), (5, 6)])
def test_edited_cloud_gets_correct_counts_and_bounds(tmp_path, name, minor, point_format):
    vlrs = [
        pack_record(b"LASF_Spec", 4, pack_descriptor(4, b"height", 0b110)),
        pack_record(b"LAStools", 30, b"i"),
    ]
    records = create_records(50, POINT_SIZES[point_format] + 2)
    cloud = read_bytes(tmp_path, build_las(records, minor, point_format, vlrs)).select(slice(0, 40, 2))
    cloud.xyz = np.rint(cloud.xyz / 4) * 4
    cloud.attributes["gps_time"] = np.arange(20.0) + 5
    data = write_bytes(tmp_path, cloud, name)
    las = laspy.read(io.BytesIO(data))
    return_counts = np.bincount(cloud.attributes["return_number"], minlength=16)[1:].tolist()
    assert (las.header.point_count, parse_las(data).legacy_count) == (20, 20 * (point_format < 6))
    assert las.header.number_of_points_by_return[:5].tolist() == return_counts[:5]
    assert np.array_equal([las.header.mins, las.header.maxs], [las.xyz.min(axis=0), las.xyz.max(axis=0)])
    (descriptor,) = las.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    assert (descriptor.min, descriptor.max) == (las.height.min(), las.height.max())
    assert not las.vlrs.get_by_id("LAStools")
    assert minor < 5 or (las.header.min_gps_time, las.header.max_gps_time) == (5, 24)


def test_dropped_dimension_leaves_other_descriptors_unchanged(tmp_path):
    path = DATA_DIRECTORY / "faults/two_eb_vlrs.las"
    cloud = pcc.read(path)
    data = write_bytes(tmp_path, cloud, drop=list(cloud.attributes)[-2])
    assert np.array_equal(
        laspy.read(io.BytesIO(data)).points.array["confidence"], cloud.attributes["confidence"]
    )
    (record,) = parse_las(data).records
    assert record[3][-32:] == parse_las(path.read_bytes()).records[1][3][-32:]


def test_reader_rejects_points_beyond_declared_count(tmp_path):
    data = bytearray(write_bytes(tmp_path, np.arange(30).reshape(10, 3)))
    struct.pack_into("<I", data, 107, 7)
    with pytest.raises(pcc.FormatError, match="more data than the 7 points"):
        read_bytes(tmp_path, data)


def test_release_0_1_stream_writes_correct_las(tmp_path):
    cloud = pcc.decode((DATA_DIRECTORY / "las_v1/survey.pcc").read_bytes())
    assert "source" not in cloud.metadata["las"]
    original = (DATA_DIRECTORY / "las_v1/survey.las").read_bytes()

    def describe_dimensions(data):
        descriptors = laspy.read(io.BytesIO(data)).vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
        return [(d.name, d.description, d.dtype(), d.scale, d.offset, str(d.no_data)) for d in descriptors]

    for name in ("a.las", "a.laz"):
        data = write_bytes(tmp_path, cloud, name)
        (header, records, points), expected = describe_las(data), describe_las(original)
        assert (header, points) == (expected[0], expected[2])
        assert [r for r in records if b"LASF_Spec" not in r] == [
            r for r in expected[1] if b"LASF_Spec" not in r
        ]
        assert describe_dimensions(data) == describe_dimensions(original)


def build_copc():
    """A root node of 30 points, and a child of 20 on a second hierarchy page."""
    records, vlr = create_records(50, 30), lazrs.LazVlr.new_for_compression(6, 0, True)
    records[:, :12] = np.random.default_rng(0).integers(0, 100, (50, 3)).astype("<i4").view("u1")
    vlrs = [
        pack_record(b"copc", 1, bytes(160)),
        CRS_RECORD,
        pack_record(b"laszip encoded", 22204, vlr.record_data()),
    ]
    file = io.BytesIO(build_las(records[:0], 4, 6, vlrs))
    points_start = file.seek(0, io.SEEK_END)
    compressor = lazrs.ParLasZipCompressor(file, vlr)
    compressor.compress_chunks([records[:30].tobytes(), records[30:].tobytes()])
    compressor.done()
    evlr_start = file.tell()
    file.seek(points_start)
    (_, root_size), (_, child_size) = lazrs.read_chunk_table(file, vlr)
    entries = [
        (0, 0, 0, 0, points_start + 8, root_size, 30),
        (1, 0, 0, 0, evlr_start + 60 + 64, 32, -1),
        (1, 0, 0, 0, points_start + 8 + root_size, child_size, 20),
    ]
    hierarchy = b"".join(struct.pack("<4iQii", *entry) for entry in entries)
    data = bytearray(file.getvalue() + pack_record(b"copc", 1000, hierarchy, extended=True))
    data[104] |= 0x80
    struct.pack_into("<6d", data, 179, *[1, 0] * 3)
    struct.pack_into("<QIQ", data, 235, evlr_start, 1, 50)
    struct.pack_into("<5dQQ", data, 375 + 54, 1, 1, 1, 1, 0.1, evlr_start + 60, 64)
    return bytes(data), records


def test_unchanged_copc_is_written_as_copc(tmp_path):
    data, records = build_copc()
    cloud = read_bytes(tmp_path, data, "input.copc.laz")
    assert write_bytes(tmp_path, cloud, "a.copc.laz") == data
    assert len(write_bytes(tmp_path, cloud, "a.copc.laz", drop="crs")) == len(data) - len(CRS_RECORD)
    with laspy.CopcReader.open(tmp_path / "a.copc.laz") as reader:
        assert reader.query(level=1).array.tobytes() == records[30:].tobytes()
    assert [record[0] for record in parse_las(write_bytes(tmp_path, cloud)).records] == [b"LASF_Projection"]


def test_changed_copc_is_never_written_under_a_copc_name(tmp_path):
    data, records = build_copc()
    cloud, path = read_bytes(tmp_path, data, "input.copc.laz"), tmp_path / "a.copc.laz"
    assert resolve_output_path(path, cloud) == path
    cloud = cloud.select(slice(None, None, -1))
    with pytest.raises(pcc.FormatError, match=r"name the output a\.laz"):
        pcc.write(path, cloud)
    assert resolve_output_path(path, cloud) == tmp_path / "a.laz"
    output = write_bytes(tmp_path, cloud, "a.laz")
    assert (b"copc" in output, read_point_records(output)) == (False, records[::-1].tobytes())


@pytest.mark.parametrize(("options", "name"), [([], "a.copc.laz"), (["--step", "0.05"], "a.laz")])
def test_directory_decode_names_copc_truthfully(cli, tmp_path, options, name):
    (tmp_path / "input").mkdir()
    (tmp_path / "input/a.copc.laz").write_bytes(build_copc()[0])
    cli("encode", "input", "streams", *options)
    cli("decode", "streams", "output")
    assert [path.name for path in (tmp_path / "output").iterdir()] == [name]


@pytest.mark.parametrize("name", ["a.ply", "a.pcd", "a.h5"])
def test_las_header_passes_through_other_formats(tmp_path, name):
    vlrs = [pack_record(b"maker", 1, bytes(range(256))), CRS_RECORD]
    data = build_las(create_records(9, 34), 2, 3, vlrs, template=bytes(4) + b"\7\0\1\0" + b"u" * 385)
    pcc.write(tmp_path / name, read_bytes(tmp_path, data))
    cloud = pcc.read(tmp_path / name)
    assert write_bytes(tmp_path, cloud) == data
    assert b"PROJCS" not in write_bytes(tmp_path, cloud, drop="crs") + write_bytes(
        tmp_path, cloud, name, drop="crs"
    )


@pytest.mark.parametrize("name", ["a.ply", "a.las", "a.laz", "a.h5"])
def test_viewpoint_shape_and_comments_pass_through_other_formats(tmp_path, name):
    metadata = {"shape": [2, 3], "pcd": {"viewpoint": [1, 2, 3, 0, 1, 0, 0]}, "comments": ["long " * 15000]}
    data = write_bytes(tmp_path, pcc.PointCloud(np.ones((6, 3)), metadata=metadata), name)
    cloud = pcc.read(tmp_path / name)
    assert write_bytes(tmp_path, cloud, name) == data
    assert b"long" not in write_bytes(tmp_path, cloud, name, drop="comments")
    pcc.write(tmp_path / "b.pcd", cloud)
    restored = pcc.read(tmp_path / "b.pcd").metadata
    assert {key: restored[key] for key in metadata} == metadata
