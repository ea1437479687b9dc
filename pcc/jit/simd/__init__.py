"""Vector operations for Numba kernels, written in LLVM's portable vector types.

LLVM lowers them to AVX-512, AVX2, SSE or NEON. Offsets count elements, and no access is bounds-checked.
"""
