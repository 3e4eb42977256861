"""Chooses the bandwidth tier of one group."""
