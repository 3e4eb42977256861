"""Runs the commands and posts to the web hooks that the configuration names."""

from kubepace.adapters.callouts.caller import Callouts
from kubepace.adapters.callouts.programs import Programs

__all__ = ["Callouts", "Programs"]
