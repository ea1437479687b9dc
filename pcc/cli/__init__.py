"""The `pcc` command, train.py and infer.py."""
