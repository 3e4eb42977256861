"""The pure part of lending. Start with `lend`."""
