"""`kubepace doctor`: checks what the operator needs, and prints the fix for each failure.

It changes nothing: it sends only reads and access reviews. Start at `command`, which runs the
checks in the other modules.
"""
