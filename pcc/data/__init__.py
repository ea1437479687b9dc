"""Training data: sources, their cached crops, and the Lightning data modules that serve them."""
