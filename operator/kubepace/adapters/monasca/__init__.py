"""Monasca: CPU time, progress and traffic come from it, and the Supervisor's metrics go to it."""

from kubepace.adapters.monasca.client import Monasca, monasca_for
from kubepace.adapters.monasca.counters import Counters

__all__ = ["Counters", "Monasca", "monasca_for"]
