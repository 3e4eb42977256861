"""`kubepace status`, which shows resources on a terminal. Start at `command`."""
