"""Text, PLY and PCD files keep their numbers as written, their comments and their structure."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pcc
from pcc.io.text.number_formats import get_shortest_decimals, round_to_format, select_long_decimals
from tests.helpers.paths import TESTS_DIRECTORY

FAULTS_DIRECTORY = TESTS_DIRECTORY / "data" / "faults"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("text")


def read_text(directory, name, text, **options):
    (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return pcc.read(directory / name, **options)


def write_text(directory, name, cloud, **options):
    cloud.metadata = json.loads(json.dumps(cloud.metadata))  # as a stream stores it
    pcc.write(directory / name, cloud, **options)
    return (directory / name).read_bytes().decode(errors="surrogateescape")


def create_ply(rows, types=("float",) * 3, header_lines=()):
    properties = [f"property {type_name} {name}" for type_name, name in zip(types, "xyzabcd", strict=False)]
    header = [
        "ply",
        "format ascii 1.0",
        *header_lines,
        f"element vertex {len(rows)}",
        *properties,
        "end_header",
    ]
    return "\n".join([*header, *rows, ""])


def create_pcd(rows, names="x y z", header_lines=()):
    count = len(names.split())
    header = [f"FIELDS {names}", "SIZE" + " 4" * count, "TYPE" + " F" * count, f"WIDTH {len(rows)}"]
    return "\n".join([*header_lines, *header, "DATA ascii", *rows, ""])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("comments.ply", []),
        ("ids_time.csv", []),
        ("two_scans.pts", []),
        ("comment_header.xyz", []),
        ("header_spaces.xyz", []),
        ("cc_names.pts", []),
        ("pnez.csv", ["--columns", "id,y,x,z"]),
    ],
)
def test_cli_round_trip_restores_identical_file(cli, name, options):
    cli("encode", FAULTS_DIRECTORY / name, "a.pcc", *options)
    cli("decode", "a.pcc", name)
    assert Path(name).read_bytes() == (FAULTS_DIRECTORY / name).read_bytes()


def test_cli_round_trip_keeps_digits_beyond_declared_float(cli):
    cli("encode", FAULTS_DIRECTORY / "utm_ascii.ply", "a.pcc")
    cli("decode", "a.pcc", "a.ply")
    assert Path("a.ply").read_text() == (FAULTS_DIRECTORY / "utm_ascii.ply").read_text().replace(
        "float", "double"
    )


def test_cli_round_trip_keeps_rows_with_hash_names(cli):
    cli("encode", FAULTS_DIRECTORY / "hash_names.csv", "a.pcc", "--drop", "name")
    cli("decode", "a.pcc", "a.csv")
    assert Path("a.csv").read_text() == "x,y,z\n" + "".join(f"{x}.5,2.5,3.5\n" for x in range(1, 5))


def test_cli_round_trip_accepts_pcd_padding_of_count_zero(cli):
    cli("encode", FAULTS_DIRECTORY / "padding_count_zero.pcd", "a.pcc")
    cli("decode", "a.pcc", "a.pcd")
    body = (FAULTS_DIRECTORY / "padding_count_zero.pcd").read_bytes().partition(b"DATA binary\n")[2]
    expected, cloud = np.frombuffer(body, "3<f4,V4,<f4,u1,<u2,V9"), pcc.read("a.pcd")
    assert cloud.xyz.tolist() == expected["f0"].tolist()
    assert {name: values.tolist() for name, values in cloud.attributes.items()} == {
        name: expected[f"f{index}"].tolist() for index, name in enumerate(["intensity", "ring", "noise"], 2)
    }


@pytest.mark.parametrize(
    ("name", "message"), [("pnez.csv", "--columns"), ("empty_column.csv", "column 'intensity' is empty")]
)
def test_cli_encode_names_cause_of_rejection(cli, name, message):
    assert message in cli("encode", FAULTS_DIRECTORY / name, "a.pcc", fails=True)


def test_read_text_assigns_roles_from_comment_header():
    assert pcc.read(FAULTS_DIRECTORY / "comment_header.xyz").xyz.tolist() == [
        [1.5, 2.5, 3.5],
        [4.5, 5.5, 6.5],
    ]
    attributes = pcc.read(FAULTS_DIRECTORY / "header_spaces.xyz").attributes
    assert (list(attributes), attributes["G"].dtype) == (["R", "G", "B", "Point Source ID"], np.uint8)


def format_cells(number_format, values):
    return values.map(lambda value: number_format % value)


DOUBLES = st.floats(-1e7, 1e7, allow_subnormal=False)
SINGLES = st.floats(-1024, 1024, width=32)
# Each of these columns has one way of printing, and comes back character for character.
UNIFORM_COLUMNS = [
    *(format_cells(number_format, DOUBLES) for number_format in ("%.3f", "%.12f", "%r", "%.18e", "%012.2f")),
    format_cells("%.8f", SINGLES),
    format_cells("%d", st.integers(-(2**63), 2**63 - 1)),
    format_cells("%05d", st.integers(0, 99_999)),
    format_cells("1700000000.%09d", st.integers(0, 10**9 - 1)),
    st.from_regex(r"0[0-9]{1,25}", fullmatch=True),
]
MIXED_COLUMNS = [
    *UNIFORM_COLUMNS,
    format_cells("%g", DOUBLES),
    format_cells("%.8g", SINGLES),
    st.from_regex(r"-?[0-9]{1,12}(\.[0-9]{1,14})?(e-?[0-9])?", fullmatch=True),
]
COMMENTS = st.lists(st.sampled_from(["CRS: EPSG:2263, feet;", " Größe  2", "scale 0.5", "a,b|c"]), max_size=3)


def draw_rows(data, column_strategies):
    columns = data.draw(st.lists(st.sampled_from(column_strategies), min_size=4, max_size=4))
    return data.draw(st.lists(st.tuples(*columns), min_size=1, max_size=6))


@pytest.mark.parametrize("suffix", [".csv", ".xyz", ".txt", ".pts"])
@given(
    data=st.data(),
    names=st.permutations(["X", "Y", "Z", "time(s)"]),
    separator=st.sampled_from([",", ", ", ";", " ", "\t", "|"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    marker=st.sampled_from(["# ", "% ", "//"]),
    comments=COMMENTS,
)
def test_text_round_trip_restores_generated_file(
    directory, suffix, data, names, separator, newline, marker, comments
):
    rows = [separator.join(row) for row in draw_rows(data, UNIFORM_COLUMNS)]
    if separator == ";" and data.draw(st.booleans()):
        rows = [row.replace(".", ",") for row in rows]
    lines = [data.draw(st.sampled_from(["", marker])) + separator.join(names), *rows]
    if suffix == ".pts":
        lines = [lines[0], str(len(rows)), *rows, *[str(len(rows)), *rows] * data.draw(st.integers(0, 2))]
    for comment in comments:
        index = data.draw(st.integers(0, len(lines)))
        if index == 0 or not lines[index - 1].isdecimal():
            lines.insert(index, marker + comment)
    text = data.draw(st.sampled_from(["", "\ufeff"])) + newline.join([*lines, ""])
    actual = write_text(directory, f"b{suffix}", read_text(directory, f"a{suffix}", text))
    assert actual == text


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".csv"])
@given(data=st.data(), comments=COMMENTS)
def test_ascii_round_trip_keeps_generated_decimal_values(directory, suffix, data, comments):
    cells = draw_rows(data, MIXED_COLUMNS)
    rows = list(map(" ".join, cells))
    text = {
        ".ply": create_ply(rows, ["float"] * 4, [f"comment {comment}" for comment in comments]),
        ".pcd": create_pcd(rows, "x y z a", [f"# {comment}" for comment in comments]),
        ".csv": "\n".join([*(f"# {comment}" for comment in comments), "x y z a", *rows]),
    }[suffix]
    cloud = read_text(directory, f"a{suffix}", text)
    lines = write_text(directory, f"b{suffix}", cloud).splitlines()[-len(rows) :]
    assert [list(map(Decimal, line.split())) for line in lines] == [list(map(Decimal, row)) for row in cells]
    assert pcc.read(directory / f"b{suffix}").metadata.get("comments", []) == comments


@given(
    values=st.lists(st.floats() | DOUBLES | SINGLES, min_size=1),
    number_format=st.sampled_from(["%.0f", "%.2f", "%.12f", "%.30f", "%.6g", "%.9g", "%.4e", "%.18e"]),
)
def test_round_to_format_matches_printf(values, number_format):
    expected = [float(number_format % value) for value in values]
    np.testing.assert_array_equal(round_to_format(np.array(values), number_format), expected)


def test_get_shortest_decimals_matches_numpy():
    values = np.random.default_rng(0).normal(size=2000).astype("f4") * np.logspace(-30, 30, 2000, dtype="f4")
    assert get_shortest_decimals(values).tolist() == values.astype(str).astype("f8").tolist()


@pytest.mark.parametrize("number_format", ["%g", "%.8g", "%.9g", "%.8f", "%r", "shortest"])
def test_read_ply_keeps_float32_for_printed_float32(directory, number_format):
    xyz = np.random.default_rng(0).normal(0, 50, (300, 3)).astype("f4")
    cells = xyz.astype(str).tolist()
    if number_format != "shortest":
        cells = [[number_format % value for value in row] for row in xyz.tolist()]
    text = create_ply(list(map(" ".join, cells)))
    cloud = read_text(directory, "a.ply", text)
    assert (cloud.xyz.dtype, cloud.non_geometry_names) == (np.float32, [])
    assert write_text(directory, "b.ply", cloud) == text


@pytest.mark.parametrize("cell", ["007", "1700000000.123456789", "123456789012345678901234567890"])
@pytest.mark.slow
def test_read_text_finds_single_risky_cell_in_large_file(directory, cell):
    rows = [f"{x!r},{y!r},{z!r},5" for x, y, z in np.random.default_rng(0).random((20_000, 3)).tolist()]
    rows[-7] = rows[-7].removesuffix("5") + cell
    text = "\n".join(["x,y,z,t", *rows, ""])
    cloud = read_text(directory, "a.csv", text)
    assert cloud.non_geometry_names == ["t", "t:text"]
    assert write_text(directory, "b.csv", cloud) == text


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "x,y,z,ring\n0.1,2.25,3.0,4\n"), ("a.xyz", "0.30000000000000004 2.5 3.5\n")]
)
def test_read_text_stores_no_metadata_for_default_style(directory, name, text):
    cloud = read_text(directory, name, text)
    assert (cloud.metadata, cloud.source_text) == ({}, {})
    assert write_text(directory, name, cloud) == text


def test_source_text_follows_points_and_yields_to_edits(directory):
    cloud = pcc.read(FAULTS_DIRECTORY / "ids_time.csv").select(np.array([2, 0, 1]))
    cloud.attributes["id"][2] = 11
    assert write_text(directory, "a.csv", cloud).splitlines()[2:] == [
        "3.5,1.5,4.5,10,1700000000.123456799",
        "1.5,2.5,3.5,007,1700000000.123456789",
        "2.5,3.5,4.5,11,1700000000.123456889",
    ]
    assert cloud.without("id").non_geometry_names == ["t", "t:text"]
    with pytest.raises(pcc.FormatError, match="--drop id:text,t:text"):
        pcc.write(directory / "a.ply", cloud)


def test_encode_with_step_drops_source_text_of_coordinates(directory):
    cloud = read_text(directory, "a.csv", "x,y,z\n1700000000.123456789,2,3\n1700000001.123456789,2,3\n")
    assert (cloud.non_geometry_names, pcc.decode(pcc.encode(cloud, step=0.5)).non_geometry_names) == (
        ["x:text"],
        [],
    )


@pytest.mark.parametrize("options", [{"reorder": True}, {"step": 0.5}])
def test_encode_keeps_scans_when_points_are_reordered(directory, options):
    cloud = pcc.decode(pcc.encode(pcc.read(FAULTS_DIRECTORY / "two_scans.pts"), **options))
    actual, expected = write_text(directory, "a.pts", cloud), (FAULTS_DIRECTORY / "two_scans.pts").read_text()
    for scan in (slice(3), slice(3, None)):
        assert sorted(actual.splitlines()[scan]) == sorted(expected.splitlines()[scan])


def test_write_pts_regroups_scans_after_reordering(directory):
    cloud = pcc.read(FAULTS_DIRECTORY / "two_scans.pts").select(np.array([4, 0, 2]))
    expected = "1\n1.5 2.5 3.5 -100\n2\n9.5 3.5 4.5 -300\n7.5 2.5 3.5 -100\n"
    assert write_text(directory, "a.pts", cloud) == expected
    assert write_text(directory, "a.csv", cloud).startswith(
        "x,y,z,intensity,scan_index\n9.5,3.5,4.5,-300,1\n"
    )


def test_write_pts_skips_first_scan_when_empty(directory):
    cloud = pcc.read(FAULTS_DIRECTORY / "two_scans.pts").select(slice(4, None))
    assert write_text(directory, "a.pts", cloud) == "1\n9.5 3.5 4.5 -300\n"


@pytest.mark.parametrize(("name", "text"), [("a.csv", "# CRS 5\nx,y,z,t\n"), ("a.pts", "# CRS 5\n0\n")])
def test_text_round_trip_keeps_comments_of_empty_cloud(directory, name, text):
    assert write_text(directory, name, read_text(directory, name, text)) == text


def test_write_text_moves_inline_comments_to_end_after_reordering(directory):
    cloud = read_text(directory, "a.xyz", "1 2 3\n# second\n4 5 6\n").select(np.array([1, 0]))
    assert write_text(directory, "b.xyz", cloud) == "4 5 6\n1 2 3\n# second\n"


def test_write_text_replaces_header_after_dropping_column(directory):
    cloud = read_text(directory, "a.txt", "Site 4 survey notes, east\n//t;Y(m);X(m);Z(m)\n1;2,5;3,5;4,5\n")
    expected = "Site 4 survey notes, east\n//Y(m);X(m);Z(m)\n2,5;3,5;4,5\n"
    assert write_text(directory, "b.txt", cloud, drop="t") == expected


def test_write_text_adds_header_when_columns_become_unrecognizable(directory):
    cloud = read_text(directory, "a.csv", "1,2.5,3.5,4.5\n", columns="id,y,x,z")
    assert write_text(directory, "b.csv", cloud, drop="id") == "y,x,z\n2.5,3.5,4.5\n"


def test_write_ply_updates_grid_size_after_selection(directory):
    text = create_ply(["1 2 3"] * 6, header_lines=["obj_info num_cols 3", "obj_info num_rows 2"])
    cloud = read_text(directory, "a.ply", text)
    assert write_text(directory, "b.ply", cloud) == text
    assert "num_cols 4\nobj_info num_rows 1\n" in write_text(directory, "b.ply", cloud.select(slice(4)))


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_binary_round_trip_keeps_comment_bytes(directory, suffix):
    comments = ["offset  512000.0 ", "caf\udce9", ""]
    text = write_text(
        directory, f"a{suffix}", pcc.PointCloud(np.ones((1, 3)), metadata={"comments": comments})
    )
    assert "binary" in text
    assert b" caf\xe9\n" in (directory / f"a{suffix}").read_bytes()
    assert pcc.read(directory / f"a{suffix}").metadata == {"comments": comments}


@pytest.mark.parametrize("suffix", [".pcd", ".xyz"])
def test_write_carries_comments_to_another_format(directory, suffix):
    cloud = pcc.read(FAULTS_DIRECTORY / "comments.ply")
    assert "# crs EPSG:25832\n# obj_info num_cols 3\n" in write_text(directory, f"a{suffix}", cloud)
    assert "EPSG" not in write_text(directory, f"a{suffix}", cloud, drop="comments")


def test_ply_round_trip_keeps_int64_property(directory):
    text = create_ply(["1 2 3 1700000000123456789"], ["float"] * 3 + ["int64"])
    assert write_text(directory, "b.ply", read_text(directory, "a.ply", text)) == text


@pytest.mark.parametrize(("cell", "bits"), [("4.2108e+06", 0x4A8080E0), ("4285098345", 4285098345)])
def test_read_pcd_keeps_packed_color_in_32_bits(directory, cell, bits):
    cloud = read_text(directory, "a.pcd", create_pcd([f"1 2 3 {cell}"], "x y z rgb"))
    assert cloud.attributes["rgb"].view("u4").tolist() == [bits]


@pytest.mark.parametrize(
    "metadata",
    [{"text": {"separator": "%s"}}, {"text": 3}, {"number_formats": {"x": "%s%s"}}, {"comments": [1]}],
)
def test_write_text_rejects_invalid_metadata(directory, metadata):
    with pytest.raises(pcc.FormatError, match="metadata is not valid"):
        pcc.write(directory / "a.xyz", pcc.PointCloud(np.ones((1, 3)), metadata=metadata))


@pytest.mark.parametrize("name", ["7", "nan", "in"])
def test_xyz_round_trip_keeps_name_that_resembles_prose(directory, name):
    write_text(directory, "a.xyz", pcc.PointCloud(np.zeros((1, 3)), {name: [5]}))
    assert list(pcc.read(directory / "a.xyz").attributes) == [name]


def test_select_long_decimals_keeps_every_value_that_float32_changes():
    rng = np.random.default_rng(0)
    samples = zip(
        rng.normal(size=4000) * 10.0 ** rng.integers(-45, 45, 4000), rng.integers(5, 9, 4000), strict=True
    )
    values = np.array(
        [0, 1e6, 1000001, 9.999999, *(float(f"{value:.{digits}g}") for value, digits in samples)]
    )
    short_values = np.setdiff1d(values, select_long_decimals(values))
    assert len(short_values) > 300
    assert [float(f"{value:.6g}") for value in short_values.astype("f4").tolist()] == short_values.tolist()
