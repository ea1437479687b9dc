"""Subjective quality tests: stimuli, playlists, votes and their correlation with metrics."""
