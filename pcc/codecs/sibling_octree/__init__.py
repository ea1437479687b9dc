"""Chen, Qian, Wang and Chen, "Point Cloud Compression with Sibling Context and Surface Priors", ECCV 2022."""

from pcc.codecs.sibling_octree.codec import SiblingOctree

__all__ = ["SiblingOctree"]
