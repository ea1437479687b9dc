"""Released streams still decode. `pytest --rewrite-golden` writes them; released ones are never replaced."""

import pytest

import pcc
from pcc.codecs.checkpoint import list_models
from pcc.testing import decode_on_plain_cpu, decode_with_digest, same_points, sphere
from tests.helpers.paths import GOLDEN_DIRECTORY

GOLDEN = GOLDEN_DIRECTORY / "v1"
CLOUD = sphere(24) + [3, -40, 100]  # noqa: RUF005


@pytest.mark.parametrize("name", [model["name"] for model in list_models()])
def test_golden_stream_decodes_to_recorded_symbols(name, request):
    stream, record = GOLDEN / f"{name}.pcc", GOLDEN / f"{name}.txt"
    if request.config.getoption("--rewrite-golden"):
        stream.write_bytes(pcc.encode(CLOUD, model=name, reorder=True))
    xyz, symbols = decode_with_digest(stream.read_bytes(), None)
    error = pcc.compare(CLOUD, xyz, metrics=["d1"])["d1_mse"]
    if request.config.getoption("--rewrite-golden"):
        record.write_text(f"{symbols[:16]} {error:.6f}\n")
    assert symbols[:16] == record.read_text().split()[0]
    assert error == pytest.approx(float(record.read_text().split()[1]), rel=0.01)
    if pcc.load_model(name).codec.exact:
        assert pcc.encode(CLOUD, model=name, reorder=True) == stream.read_bytes()


@pytest.mark.parametrize("name", ["adlpcc-r2", "sibling_octree-small"])
def test_fixed_point_network_is_identical_on_generic_cpu(name):
    xyz, symbols = decode_on_plain_cpu((GOLDEN / f"{name}.pcc").read_bytes(), name)
    assert symbols[:16] == (GOLDEN / f"{name}.txt").read_text().split()[0]
    assert same_points(xyz, CLOUD) == pcc.load_model(name).codec.exact
