"""Decides what a node's agent changes in the kernel, and what it reports."""
