"""Text tables (CSV, XYZ, TXT and PTS), and the ASCII bodies of PLY and PCD files."""
