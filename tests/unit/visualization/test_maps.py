import numpy as np
import pytest
from skimage.metrics import structural_similarity

from pcc.visualization.maps import compute_pixel_maps


@pytest.mark.slow
def test_pixel_maps_match_libraries():
    import torch
    from pytorch_msssim import ms_ssim

    rng = np.random.default_rng(0)
    clean = np.kron(rng.uniform(60, 200, (32, 32)), np.ones((8, 8)))
    pair = [image.clip(0, 255).astype(np.uint8) for image in (clean, clean + rng.normal(0, 15, clean.shape))]
    maps = compute_pixel_maps(*(np.dstack([image] * 3) for image in pair))
    ssim = structural_similarity(*pair, gaussian_weights=True, use_sample_covariance=False)
    assert 1 - 2 * maps["ssim"][5:-5, 5:-5].mean() == pytest.approx(ssim, abs=1e-4)
    pooled = ms_ssim(*(torch.tensor(image[None, None], dtype=torch.float32) for image in pair))
    assert 1 - maps["ms_ssim"].mean() == pytest.approx(float(pooled), abs=0.01)
    assert all(
        np.abs(values).max() < 1e-6 for values in compute_pixel_maps(*[np.dstack([pair[0]] * 3)] * 2).values()
    )
