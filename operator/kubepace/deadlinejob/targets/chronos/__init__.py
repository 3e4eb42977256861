"""The target for Chronos jobs. Start with `target`."""
