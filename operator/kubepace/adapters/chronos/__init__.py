"""The target for Chronos jobs, which are sized between runs."""
