"""Scores the tier policy on recorded traffic and on simulated phases."""
