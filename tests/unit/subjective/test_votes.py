import pytest

from pcc.subjective.votes import compute_mos


def test_compute_mos_uses_student_interval():
    assert compute_mos([5, 4, 4, 3]) == {"votes": 4, "mos": 4, "mos_ci": pytest.approx(1.29923, abs=1e-5)}
