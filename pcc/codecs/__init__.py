"""Geometry codecs, their common interface, their shared components and their model files."""
