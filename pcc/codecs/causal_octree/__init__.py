"""The causal octree codec, pcc's default. Only `trainable` imports torch."""
