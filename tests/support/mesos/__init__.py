"""Strict stand-ins for Chronos, Marathon and Mesos, whose tasks are real processes."""

from tests.support.mesos.monasca_agent import reporting_to_monasca
from tests.support.mesos.site import mesos_site
from tests.support.mesos.work import burn_command

__all__ = ["burn_command", "mesos_site", "reporting_to_monasca"]
