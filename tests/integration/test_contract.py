"""Every codec in conf/codec is tested against the codec contract."""

import pytest
import torch

import pcc
from pcc.codecs.registry import list_codec_configs, list_weightless_codecs
from pcc.testing import CodecContract
from tests.helpers.training import CODEC_OVERRIDES

for name in list_codec_configs():
    settings = {"codec": name, "overrides": CODEC_OVERRIDES.get(name, ())}
    globals()[f"Test_{name}"] = type(f"Test_{name}", (CodecContract,), settings)
    if torch.cuda.is_available() and name not in list_weightless_codecs():
        marks = [pytest.mark.cuda, pytest.mark.xdist_group(name)]  # one worker trains each model once
        cuda_settings = settings | {"device": "cuda", "pytestmark": marks}
        globals()[f"Test_{name}_cuda"] = type(f"Test_{name}_cuda", (CodecContract,), cuda_settings)


def test_encode_rejects_missing_device(untrained_pcgc):
    with pytest.raises(pcc.PccError, match="cannot use device"):
        pcc.encode([[0, 0, 0]], model=untrained_pcgc, device="cuda:99")
