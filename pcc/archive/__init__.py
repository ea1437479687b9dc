"""Directories of streams: their manifest, their file listing, and the verification of a stream."""
