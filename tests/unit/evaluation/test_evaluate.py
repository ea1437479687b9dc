import numpy as np

import pcc
from pcc.anchors.draco import Draco
from pcc.evaluation.evaluate import evaluate_codec
from pcc.testing import sphere


def test_evaluate_codec_divides_stream_bits_by_input_points():
    cloud = pcc.PointCloud(np.tile(sphere(6), (2, 1)))
    result = evaluate_codec("twice", cloud, Draco(), metrics=[])
    row = result.to_row()
    assert row["points"] == 2 * row["decoded_points"] == len(cloud)
    assert row["bpp"] == row["geometry_bpp"] == 8 * len(result.stream) / len(cloud)
    assert (row["cloud"], row["codec"], row["d1_psnr"]) == ("twice", "draco", np.inf)


def test_evaluate_codec_scores_existing_stream():
    cloud = pcc.PointCloud(sphere(6))
    expected = evaluate_codec("", cloud, Draco(scale=0.5), metrics=[])
    actual = evaluate_codec("", cloud, Draco(), metrics=[], stream=expected.stream)
    assert (actual.bpp, actual.scores) == (expected.bpp, expected.scores)
