"""Strict stand-ins for Chronos 2.5 and 3.0, Marathon and Mesos, whose tasks are real processes.

Open them with `mesos_site`. They need Linux, but neither root nor a cluster, and `tests/stand_ins`
checks them with the public clients. They differ from the real servers in these ways:

- Every task is capped at its `cpus`, which Mesos does only with `cgroups_enable_cfs`.
- Health and readiness checks send no probe: the test sets a task's `is_healthy` and `is_ready`.
  An unhealthy task is not killed.
- `container`, `fetch` and constraints are stored but have no effect. There are no dependent jobs,
  groups or pods. Of the master's calls, there are only DEACTIVATE_AGENT and REACTIVATE_AGENT.
- The test says when the master notices that an agent has gone, and when the agent is back.
- Offers come every 0.1 s. A new Chronos 3 job is unknown for 0.3 s, and a Marathon app stays
  locked for 0.3 s after its deployment. A Chronos retry comes after `retry_delay`.
"""

from tests.support.mesos.monasca_agent import reporting_to_monasca
from tests.support.mesos.site import mesos_site
from tests.support.mesos.work import burn_command

__all__ = ["burn_command", "mesos_site", "reporting_to_monasca"]
