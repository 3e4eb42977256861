"""One outside system each. All I/O lives here."""
