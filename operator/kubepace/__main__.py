"""The entry point of `python -m kubepace`."""

from kubepace.cli import main

main()
