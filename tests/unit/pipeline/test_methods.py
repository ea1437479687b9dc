"""The pipeline's extension points: geometry methods, and codecs that support attributes."""

import numpy as np
import pytest

import pcc
from pcc.bitstream.container import Stream
from pcc.codecs.base import Codec
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.pipeline.config import EncoderConfig
from pcc.pipeline.decoder import Decoder
from pcc.pipeline.encoder import Encoder
from pcc.pipeline.methods import GEOMETRY_METHODS
from pcc.pipeline.methods.base import DecodedGeometry, EncodedGeometry, GeometryMethod
from pcc.pipeline.voxel_coding import VoxelDecoder, create_stream
from pcc.testing import CodecContract, sphere
from tests.helpers.colored_clouds import pack_rows


class RawSweepMethod(GeometryMethod):
    """Stores coordinates and `ring` verbatim, with the number of sweeps that the instance has seen."""

    sweep_count = 0

    def encode(self, tile):
        cloud = tile.cloud
        if "ring" not in cloud.attributes:
            return None
        self.sweep_count += 1
        table = np.column_stack([cloud.xyz, cloud.attributes["ring"]]).astype(np.int64)
        sections = {"side": bytes([self.sweep_count]), "background": table.tobytes()}
        stream = create_stream(cloud.xyz, sections=sections)
        return EncodedGeometry(stream, cloud.attributes, cloud.xyz, frozenset(["ring"]))

    @staticmethod
    def decode(stream, voxel_decoder):
        if "background" not in stream.sections:
            return None
        table = np.frombuffer(stream.sections["background"], np.int64).reshape(-1, 4)
        return DecodedGeometry(table[:, :3], table[:, :3], {"ring": table[:, 3]})


METHODS = (RawSweepMethod, *GEOMETRY_METHODS)


def create_sweep():
    xyz = np.random.default_rng(0).permutation(sphere(6))
    columns = {"intensity": xyz[:, 0] / 8, "ring": xyz[:, 2].astype("u2"), "label": xyz[:, 1] > 3}
    return pcc.PointCloud(xyz, columns)


def test_geometry_method_codes_some_attributes():
    cloud = create_sweep()
    data = Encoder(EncoderConfig(), METHODS).encode(cloud)
    decoded = Decoder(VoxelDecoder(None), METHODS).decode(data)
    assert pcc.info(data)["parts"]["attribute ring"] == 5  # the layout alone
    assert np.array_equal(decoded.xyz, cloud.xyz)
    assert list(decoded.attributes) == list(cloud.attributes)
    for name, expected in cloud.attributes.items():
        np.testing.assert_array_equal(decoded.attributes[name], expected, strict=True)


def test_geometry_method_declines_without_changing_stream():
    cloud = create_sweep().without("ring")
    assert Encoder(EncoderConfig(), METHODS).encode(cloud) == pcc.encode(cloud)


def test_encoder_keeps_method_state_between_clouds():
    encoder = Encoder(EncoderConfig(), METHODS)
    streams = [Stream.from_bytes(encoder.encode(create_sweep())) for _ in range(2)]
    assert [stream.sections["side"] for stream in streams] == [b"\1", b"\2"]


class ReversingCodec(Codec):
    """Lossless, but it decodes to floats in another order than Morton's."""

    name, exact, supports_whole_clouds = "reversing", True, True

    def encode(self, voxels):
        return {"geometry": voxels.xyz.tobytes()}

    def decode(self, parts, grid):
        return np.frombuffer(parts["geometry"], np.int64).reshape(-1, 3)[::-1].astype(np.float32)


class SubsamplingCodec(ReversingCodec):
    exact = False

    def decode(self, parts, grid):
        return super().decode(parts, grid)[::3]


class VoxelSetCodec(ReversingCodec):
    supports_whole_clouds = False


@pytest.fixture
def create_model(monkeypatch):
    def create(codec_class):
        monkeypatch.setattr("pcc.codecs.checkpoint.import_codec_class", lambda *_, **__: codec_class)
        return CodecCheckpoint(codec_class.name, {}, {})

    return create


@pytest.mark.parametrize("settings", [{}, {"reorder": True}, {"step": 2}], ids=str)
@pytest.mark.parametrize("codec_class", [ReversingCodec, SubsamplingCodec, VoxelSetCodec])
def test_plugin_codec_keeps_attributes(create_model, codec_class, settings):
    CodecContract().test_encode_preserves_attributes(create_model(codec_class), settings)


@pytest.mark.parametrize("settings", [{}, {"reorder": True}, {"step": 2}], ids=str)
def test_default_codec_keeps_attributes(settings):
    CodecContract().test_encode_preserves_attributes(pcc.load_model("causal_octree-scan-fast"), settings)


def test_decoder_rejects_row_order_that_codec_does_not_support(create_model):
    data = pcc.encode(create_sweep(), model=create_model(ReversingCodec))
    with pytest.raises(pcc.StreamError, match="coordinate mapping"):
        pcc.decode(data, model=create_model(VoxelSetCodec))


class UnstableCodec(SubsamplingCodec):
    """Its decoder loses `lost_count` voxels and adds one, as if it ran on another machine."""

    lost_count = 0

    def decode(self, sections, grid):
        xyz = super().decode(sections, grid)
        return np.vstack([xyz[self.lost_count :], [6, 6, 6]]) if self.lost_count else xyz


def test_attributes_decode_where_geometry_differs_slightly(create_model):
    model = create_model(UnstableCodec)
    expected = pcc.decode(data := pcc.encode(create_sweep(), model=model, step=1), model=model)
    model.codec.lost_count = 3
    assert pack_rows(pcc.decode(data, model=model)) == pack_rows(expected)
    model.codec.lost_count = 100
    with pytest.raises(pcc.StreamError, match="geometry_only"):
        pcc.decode(data, model=model)
    assert len(pcc.decode(data, model=model, geometry_only=True)) == len(expected) - 99
