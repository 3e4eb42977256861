"""The agent's pure decisions. Start with `plan`, which says what to change in the kernel."""
