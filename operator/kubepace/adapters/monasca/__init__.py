"""Monasca: CPU time, progress and traffic come from it, and the Supervisor's metrics go to it."""

from kubepace.adapters.monasca.client import Monasca, monasca_for
from kubepace.adapters.monasca.counters import Counters
from kubepace.adapters.monasca.publisher import Publisher

__all__ = ["Counters", "Monasca", "Publisher", "monasca_for"]
