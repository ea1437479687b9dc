import numpy as np
import pytest

import pcc

ROWS = "1.5,2,3,40\n-5.25,6,7,5000\n8,9,10.125,0\n"
CLEAN = "x,y,z,label\n" + ROWS


@pytest.fixture
def read_text_file(tmp_path):
    def write_and_read(text, name="a.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return pcc.read(tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n,,,\n\n"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
        "\ufeff" + CLEAN.replace("x,y,z", "X,Y,Z").rstrip(),
        "Survey of 5 March 2024\n\n" + CLEAN + "# end\n",
        CLEAN.replace("8,9", "#note\n8,9"),
        "sep=,\n//X,Y,Z,label\n3\n" + ROWS,
        "label,z,y,x\n40,3,2,1.5\n5000,7,6,-5.25\n0,10.125,9,8\n",
    ],
)
def test_read_text_accepts_common_variants(read_text_file, text):
    cloud = read_text_file(text, "A.TXT")
    assert cloud.xyz.tolist() == [[1.5, 2, 3], [-5.25, 6, 7], [8, 9, 10.125]]
    assert repr(cloud.attributes["label"].tolist()) == "[40, 5000, 0]"
    assert cloud.non_geometry_names == ["label"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.encode("utf-16"), "UTF-16"),
        (CLEAN.replace("5000", "n/a"), "line 3: 'n/a'"),
        (CLEAN.replace(",5000", ""), "line 3 has 3 values"),
        (CLEAN.replace("-5.25", "#N/A"), "line 3"),
        (CLEAN.replace("1.5", "#N/A"), "line 2"),
        ("1.5,2\n" + ROWS, "line 1"),
        (CLEAN.replace("label", "x"), "two columns"),
        (CLEAN.replace("x,y,z", "east,north,up"), "--columns"),
        (CLEAN.replace(",label", ""), "--columns"),
        ("4\n" + ROWS, "ends after 3 of 4"),
        ("2\n" + ROWS, "more data"),
        ("1,234\t2,345\t3\n", "thousands"),
        ("1.234;2,5;3\n", "thousands"),
        ("289 814.15\t4 320 978.61\t170.76\n", "plain numbers"),
        ("1 .5 .5 .5\n2 .1 .1 .1\n3 .2 .2 .2\n", "counts the rows.*--columns"),
        ("0,1,2\n0.5,0.5,0.5\n", "number the columns"),
        ("P1 1 2 3\n", "--columns"),
        ("1 2 3 # a trailing note\n4 5 6\n", "line 1"),
        ("17 .5 .5 .5\n4 .1 .1 .1\n", "only integers.*--columns"),
        ("".join(f"{row}.5 {row % 3}.5 2.5 3.5\n" for row in range(9)), "never decreases.*--columns"),
        ("".join(f"{row * 2} {row % 3} 700 300\n" for row in range(9)), "never decreases.*--columns"),
        ("1700000000.5 1.5 2.5 3.5\n", "timestamp.*--columns"),
        ("# northing easting height\n1.5 2.5 3.5\n", "line 1 .*--columns"),
        ("# GPS time X Y Z\n0.5 1.5 2.5 3.5\n", "line 1 .*--columns"),
        ("# time a b c\n0.5 1.5 2.5 3.5\n", "line 1 .*--columns"),
        (CLEAN.replace(",5000", ","), "line 3 .*column 'label' is empty"),
        (CLEAN.replace(",7,", ",,"), "line 3: column 'z' is empty"),
        ('x,y,z,n\n1,2,3,"a\n4,5,6,b"\n', "line"),
    ],
)
def test_read_text_rejects_ambiguous_file_with_cause(read_text_file, text, cause):
    with pytest.raises(pcc.FormatError, match=cause):
        read_text_file(text)


def test_read_text_prefers_columns_argument_to_header(read_text_file):
    cloud = read_text_file("Name;North;East;Up\nNo. 1;1,5;2;3\nNo. 2;4;5;6\n", columns="name,y,x,z")
    assert (cloud.xyz.tolist(), cloud.unread) == ([[2, 1.5, 3], [5, 4, 6]], ("name",))
    with pytest.raises(pcc.FormatError, match="4 columns, and --columns names 3"):
        read_text_file(ROWS, columns=["x", "y", "z"])


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("a.xyz", "1 2 3 200 100 0", "red green blue"),
        ("a.xyz", "1 2 3 0.6 0 -0.8", "nx ny nz"),
        ("a.xyz", "1 2 3 200.0 100.0 0.0 255.0 0 1 0", "red green blue alpha nx ny nz"),
        ("a.xyz", "1 2 3 9 200 100 0", "field_3 field_4 field_5 field_6"),
        ("a.pts", "1\n1 2 3 9 200 100 0\n1\n4 5 6 9 0 0 0", "intensity red green blue scan_index"),
        ("a.xyz", "1 2 3 200 2 1", "field_3 field_4 field_5"),
        ("a.xyz", "# x y z are in metres\n1 2 3 200 100 0", "red green blue"),
        ("a.xyz", "# x y z\n1 2 3 200 100 0", "red green blue"),
        ("a.xyz", "# origin x=1 y=2 z=3\n1 2 3 4", "field_3"),
        ("a.xyz", "# easting northing height\n1 2 3 4", "field_3"),
        ("a.xyz", "//X Y Z Intensity Return Number Scan Angle\n1 2 3 4 5 6", "Intensity field_4 field_5"),
    ],
)
def test_read_text_infers_standard_names(read_text_file, name, text, names):
    attributes = read_text_file(text, name).attributes
    assert list(attributes) == names.split()
    assert all(attributes[name].dtype == np.uint8 for name in attributes.keys() & {"red", "alpha"})


@pytest.mark.parametrize(
    "header",
    ["# t X (m) Y (m) Z (m)", "% columns: t x[m] y[m] z[m]", "t x_m y_m z_m", "//GPS time  X  Y  Z"],
)
def test_read_text_finds_axes_in_annotated_header(read_text_file, header):
    assert read_text_file(f"{header}\n10.5 1.5 2.5 3.5\n", "a.xyz").xyz.tolist() == [[1.5, 2.5, 3.5]]


def test_read_text_keeps_points_whose_names_all_start_like_comments(read_text_file):
    assert len(read_text_file("name,x,y,z\n# 1,1,2,3\n# a note\n# 2,4,5,6\n")) == 2


def test_read_text_finds_points_below_long_preamble(read_text_file):
    cloud = read_text_file("# a note\n" * 300 + CLEAN)
    assert (len(cloud), len(cloud.metadata["comments"])) == (3, 300)


def test_read_text_keeps_every_digit(read_text_file):
    cloud = read_text_file("x y z t\n0.1000000000000000055511 8.988465674311579e307 -0 1700000000123456789\n")
    assert repr(cloud.xyz.tolist()) == "[[0.1, 8.988465674311579e+307, -0.0]]"
    assert cloud.attributes["t"].tolist() == [1700000000123456789]
