"""The `kubepace` command."""
