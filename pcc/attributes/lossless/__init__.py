"""Lossless coding of numeric columns with adaptive models.

A column is first mapped to an integer channel, int64 values in [0, max_value] (`integer_mapping`). Each
channel is then coded with the model that suits it (`channels`).
"""
