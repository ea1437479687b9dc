"""The container and the syntax elements of a .pcc stream, which docs/bitstream.md specifies."""
