"""Sparse convolution on voxel sets in Morton order."""

from pcc.sparse.layers import SparseConv, SparseDown, SparseLayer, SparseTensor, SparseUp, set_backend
from pcc.sparse.level import Level

__all__ = ["Level", "SparseConv", "SparseDown", "SparseLayer", "SparseTensor", "SparseUp", "set_backend"]
