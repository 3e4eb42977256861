"""The target for Marathon apps, whose task is replaced by every resize."""
