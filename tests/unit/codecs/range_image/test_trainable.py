import numpy as np
import pytest

from pcc.codecs.checkpoint import CodecCheckpoint, load_model
from pcc.codecs.range_image.examples import TrainingSweep
from pcc.sensor.simulation import SimulationConfig, simulate_sweep


@pytest.mark.slow
@pytest.mark.parametrize("name", ["range_image-fast", "range_image-best"])
def test_float_reference_matches_the_integer_coder(name):
    from pcc.codecs.range_image.trainable import TrainableRangeImageCodec

    model = load_model(name)
    settings = model.settings | {
        key: model.settings[key] | {"learning_rate": 0} for key in ("range", "intensity")
    }
    codec = CodecCheckpoint(model.codec_name, settings, model.tensors).codec
    sweep = simulate_sweep(np.random.default_rng(0), SimulationConfig(16, 400, has_offsets=True))
    indices, intensity = sweep.indices, sweep.intensity.astype(np.int32)
    encoded = codec.encode_indices(indices, sweep.layout)
    intensity_data = codec.coders["intensity"].encode(encoded.image, intensity, encoded.ranges).data

    reference = TrainableRangeImageCodec(**settings).requires_grad_(False)
    reference.load_tensors(model.tensors)
    estimate = reference(
        [TrainingSweep(sweep.layout, indices.laser, indices.azimuth, indices.range, intensity)]
    )
    assert 8 * len(encoded.sections["range"]) / len(intensity) == pytest.approx(
        float(estimate.bpp), rel=0.005
    )
    assert 8 * len(intensity_data) / len(intensity) == pytest.approx(float(estimate.distortion), rel=0.005)
