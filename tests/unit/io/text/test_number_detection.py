"""Every cell of a text file is checked against its parsed value."""

from decimal import Decimal

import numpy as np
import pytest

import pcc
from pcc.io.text import number_detection
from pcc.io.text.cell_kernel import find_unproven_lines

PLY_HEADER = "ply\nformat ascii 1.0\nelement vertex {}\n{}end_header\n"


@pytest.fixture(params=["printing", "kernel"])
def scan_method(request, monkeypatch):
    monkeypatch.setattr(number_detection, "_SCAN_BYTES", 4096)
    if request.param == "kernel":
        monkeypatch.setattr(number_detection, "_MIN_KERNEL_BYTES", 0)


@pytest.mark.parametrize("suffix", [".xyz", ".ply"])
@pytest.mark.parametrize(
    ("number_format", "cell"),
    [
        ("%r", "0.30000000000000005"),
        ("%r", "0.10000000000000001"),
        ("%r", "9007199254740993"),
        ("%.17g", "0.1"),
        ("%.18e", "1.000000000000000001e+00"),
        ("%.3f", "1e400"),
        ("%.3f", "-1E-400"),
        ("%r", "1e+400"),
        ("%.12f", "123456.7"),
        ("%d", "7.00000000000000000001"),
    ],
)
def test_round_trip_keeps_single_edited_cell(tmp_path, scan_method, suffix, number_format, cell):
    rows = [
        [number_format % value for value in row]
        for row in (9 * np.random.default_rng(0).random((600, 3))).tolist()
    ]
    rows[-50][1] = cell
    header = PLY_HEADER.format(len(rows), "".join(f"property double {axis}\n" for axis in "xyz"))
    (tmp_path / f"a{suffix}").write_text(header * (suffix == ".ply") + "\n".join(map(" ".join, rows)))
    pcc.write(tmp_path / f"b{suffix}", pcc.read(tmp_path / f"a{suffix}"))
    actual_cells = (tmp_path / f"b{suffix}").read_text().split()[-3 * len(rows) :]
    assert list(map(Decimal, actual_cells)) == [Decimal(text) for row in rows for text in row]


def test_read_ply_checks_cells_beside_list_property(tmp_path):
    properties = "".join(f"property double {axis}\n" for axis in "xyz") + "property list uchar int views\n"
    rows = ["1.5 2.5 3.5 1 9"] * 300 + ["1.5 2.5 0.30000000000000005 1 9"]
    (tmp_path / "a.ply").write_text(PLY_HEADER.format(len(rows), properties) + "\n".join(rows))
    assert pcc.read(tmp_path / "a.ply").source_text["z"][-1] == b"0.30000000000000005"


@pytest.mark.parametrize(
    ("number_format", "conversion"),
    [("%r", ("r", 0)), ("%.17g", ("g", 17)), ("%.18e", ("e", 18)), ("%.15f", ("f", 15))],
)
def test_find_unproven_lines_agrees_with_printing(number_format, conversion):
    rng = np.random.default_rng(0)
    values = [*rng.normal(0, 50, 1000), *rng.normal(size=1000) * 10.0 ** rng.integers(-30, 30, 1000)]
    values += [base**exponent for base in (2.0, 10.0) for exponent in range(-60, 60)]
    cells = [number_format % float(value) for value in values]
    for cell in list(cells):
        mantissa, letter, exponent = cell.partition("e")
        cells.append(f"{mantissa[:-1]}{rng.integers(10)}{letter}{exponent}")
    line_starts = np.cumsum([0, *(len(cell) + 1 for cell in cells[:-1])])
    is_proven = ~np.isin(
        line_starts, find_unproven_lines("\n".join([*cells, ""]).encode(), [conversion], ".")
    )
    assert is_proven[:1000].mean() > 0.99
    for cell in np.array(cells)[is_proven].tolist():
        printed = number_format % float(cell)
        assert Decimal(printed if float(printed) == float(cell) else repr(float(cell))) == Decimal(cell)


def test_read_text_checks_cells_beside_text_column(tmp_path, scan_method):
    rows = ["tree,0.30000000000000004,2.5,3.5"] * 300 + ["pole 4,nan,0.10000000000000001,3.5"]
    (tmp_path / "a.csv").write_text("\n".join(["name,x,y,z", *rows]))
    assert list(pcc.read(tmp_path / "a.csv").metadata["number_formats"].items()) == [("y", "%.17g")]
