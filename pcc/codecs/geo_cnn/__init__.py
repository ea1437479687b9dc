"""PCC_GEO_CNN: Quach, Valenzise and Dufaux, version 1 (ICIP 2019) and version 2 (MMSP 2020)."""

from pcc.codecs.geo_cnn.codec import GeoCnn

__all__ = ["GeoCnn"]
