"""The target for Marathon apps. Start with `target`."""
