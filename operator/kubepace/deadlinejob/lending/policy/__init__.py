"""The pure part of lending. `lend.py` calls `share.py`, which calls `loans.py`."""
