"""PCGCv2: Wang, Ding, Li and Ma, "Multiscale Point Cloud Geometry Compression", DCC 2021."""

from pcc.codecs.pcgc.codec import Pcgc

__all__ = ["Pcgc"]
