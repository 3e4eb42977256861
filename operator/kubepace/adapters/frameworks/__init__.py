"""What the targets that run on Mesos, Chronos and Marathon, have in common."""
