"""Thousands of labelled Jobs that have run for hours; see benchmarks/README.md."""
