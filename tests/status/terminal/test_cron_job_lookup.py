"""What the lookup of a CronJob makes of the PacingPolicies that are left."""

import pytest

from kubepace.kube.client import ApiError
from kubepace.status.terminal.cron_job_lookup import CronJobLookup

CRON_JOB = {"metadata": {"name": "backup", "namespace": "etl"}, "spec": {"jobTemplate": {}}}
POLICY = {
    "metadata": {"name": "left", "uid": "1", "generation": 1},
    "spec": {"namespaceSelector": {"matchLabels": {"team": "video"}}},
}


class Cluster:
    """An API server with one CronJob and one policy. Without a team, it hides the namespace."""

    def __init__(self, team):
        self._team = team

    async def pages(self, path, query=None, **_):
        lists = {"cronjobs": [CRON_JOB], "pacingpolicies": [POLICY]}
        yield {"items": lists.get(path.rpartition("/")[2], [])}

    async def get(self, path):
        assert path == "/api/v1/namespaces/etl"
        if self._team is None:
            raise ApiError(403, "forbidden")
        return {"metadata": {"labels": {"team": self._team}}}


@pytest.mark.parametrize(
    ("team", "reason"), [("video", None), ("data", "NotOptedIn"), (None, None)]
)
async def test_a_policy_counts_unless_it_is_known_to_be_for_other_namespaces(team, reason):
    lookup = CronJobLookup(Cluster(team), "etl", "backup")
    await lookup.load()
    why = lookup.why_not_opted_in("etl")
    assert (why and why.reason) == reason
