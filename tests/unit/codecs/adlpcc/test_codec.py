import torch

from pcc.codecs.adlpcc import Adlpcc


def test_load_initial_weights_selects_nearest_alpha():
    settings = {"alphas": [0.6, 0.75], "channels": 4}
    start, codec = Adlpcc(**settings), Adlpcc(channels=4)
    codec.load_initial_weights(start.create_checkpoint())
    for autoencoder, nearest in zip(codec.models, (0, 0, 1, 1, 1), strict=True):
        assert torch.equal(autoencoder.analysis[0].weight, start.models[nearest].analysis[0].weight)
