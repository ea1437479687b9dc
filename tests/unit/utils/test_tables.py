from pcc.utils.tables import write_csv


def test_write_csv_escapes_formulas_but_not_negative_numbers(tmp_path):
    write_csv(path := tmp_path / "table.csv", [{"=name": "=1+1", "gain": -2.5}, {"extra": 1}])
    assert path.read_text().splitlines() == ["'=name,gain,extra", "'=1+1,-2.5,", ",,1"]
