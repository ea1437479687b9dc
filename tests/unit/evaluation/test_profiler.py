import pytest

import pcc
from pcc.evaluation.profiler import record_costs
from pcc.testing import sphere


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pcgc-r4", "adlpcc-r1", "sibling_octree-small"])
def test_formulas_cover_the_released_networks(name, monkeypatch):
    model = pcc.load_model(name)

    def count_round_trip():
        with record_costs([model]) as cost:
            pcc.decode(pcc.encode(sphere(5), model=model, reorder=True), model=model)
        return cost["macs"]

    count_round_trip()  # fills the caches of the dense layers
    expected = count_round_trip()
    monkeypatch.setattr("pcc.evaluation.layers._KNOWN_PACKAGES", ())
    assert count_round_trip() == expected > 0
