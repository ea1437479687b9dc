"""Lossy color coding: a predictive region-adaptive Haar transform (RAHT), controlled by small MLPs."""

from pcc.attributes.raht.codec import decode_color, encode_color

__all__ = ["decode_color", "encode_color"]
