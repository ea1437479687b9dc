"""LUT_SR (Borges, Garcia and de Queiroz, 2022)."""

from pcc.codecs.lut_sr.codec import LutSr

__all__ = ["LutSr"]
