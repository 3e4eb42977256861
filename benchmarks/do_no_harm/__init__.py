"""Runs each generated job twice on a fully contended node: as written, and planned and paced."""
