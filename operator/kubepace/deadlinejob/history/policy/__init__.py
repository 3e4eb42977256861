"""The pure part of work history. Start with `learning`, which uses `measuring` and `records`."""
