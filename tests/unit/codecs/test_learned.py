import torch
from torch.nn.utils import parameters_to_vector

from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.codecs.geo_cnn import GeoCnn


def test_export_int8_round_trips_exactly():
    codec = GeoCnn(channels=16)
    before = parameters_to_vector(codec.parameters()).clone()
    model = CodecCheckpoint("geo_cnn", {"channels": 16}, codec.export("int8"))
    loaded = parameters_to_vector(model.codec.parameters())
    assert torch.equal(loaded, parameters_to_vector(codec.parameters()))
    assert (loaded - before).norm() < 0.01 * before.norm()
    assert sum(array.nbytes for array in model.tensors.values()) < 1.25 * len(loaded)


def test_create_checkpoint_stores_constructor_arguments_and_preserves_codec():
    codec = GeoCnn("v2", 4, seamless=False)
    weights, random_state = parameters_to_vector(codec.parameters()).clone(), torch.get_rng_state()
    model = codec.create_checkpoint("float16", {"rate": "r1"})
    assert model.settings == {"transforms": "v2", "channels": 4, "seamless": False}
    assert model.notes == {"rate": "r1"}
    assert codec.training
    assert torch.equal(parameters_to_vector(codec.parameters()), weights)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert torch.equal(parameters_to_vector(model.codec.parameters()), weights.half().float())
