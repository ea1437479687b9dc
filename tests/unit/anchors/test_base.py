import numpy as np
import pytest

from pcc.anchors.command import Command
from pcc.anchors.draco import Draco
from pcc.anchors.gpcc import Gpcc
from pcc.testing import sphere
from tests.helpers.anchors import COPY_COMMAND, requires_tmc3
from tests.helpers.colored_clouds import create_colored_cloud


def sort_rows(cloud):
    colors = [cloud.attributes[name] for name in ("red", "green", "blue")]
    return np.unique(np.column_stack([cloud.xyz, *colors]), axis=0)


@pytest.mark.parametrize(
    "anchor",
    [
        Draco(colour=True, step=0.5),
        Command(
            encoder=COPY_COMMAND + " {input} {stream}",
            decoder=COPY_COMMAND + " {stream} {output}",
            colour=True,
            step=0.5,
        ),
        pytest.param(Gpcc(colour="lossless", step=0.5), marks=requires_tmc3),
    ],
    ids=lambda anchor: anchor.name,
)
def test_anchor_round_trips_points_and_colors(anchor):
    cloud = create_colored_cloud((sphere(12) - 40.0) / 2)
    assert np.array_equal(sort_rows(anchor.decode(anchor.encode(cloud))), sort_rows(cloud))
