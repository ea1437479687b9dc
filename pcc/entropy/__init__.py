"""Entropy models and entropy coders. The coders take only integers and stored tables."""
