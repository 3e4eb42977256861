"""With the chart's roles, a tenant reads the SavingsReports of one namespace, and changes none."""

from contextlib import ExitStack

import pytest
import yaml

from tests.security.users import UserSpace, access, assert_answer, rendered
from tests.support.waiting import wait_for

pytestmark = pytest.mark.e2e

NAME = "week-2026-03-02"
REPORT = {
    "apiVersion": "kubepace.io/v1alpha1",
    "kind": "SavingsReport",
    "metadata": {"name": NAME},
    "spec": {"weekOf": "2026-03-02"},
}


class ReportSpace(UserSpace):
    plural = "savingsreports"


def test_no_stock_role_writes_a_report_or_reads_a_neighbours(cluster, api):
    own, other, roles = ReportSpace(api), ReportSpace(api), rendered("savings", "user-roles")
    with ExitStack() as cleanup:
        cleanup.callback(cluster.kubectl, "delete", "--ignore-not-found", "-f", "-", input=roles)
        for space in (own, other):
            cleanup.callback(space.remove)
            api.call("POST", space.plural, space.name, json=REPORT)
        cluster.kubectl(
            "apply",
            "-f",
            "-",
            input=roles + yaml.safe_dump_all([*access(own.name, {})], explicit_start=True),
        )
        for user in ("view", "edit", "admin"):
            wait_for(lambda user=user: own.send(user, "GET", NAME).ok, "the roles")
            everywhere = api.request("GET", own.plural, headers={"Impersonate-User": user})
            for reply in (
                everywhere,
                other.send(user, "GET"),
                own.send(user, "POST", json=REPORT),
                own.send(user, "PATCH", NAME, json={"status": {"money": 1}}),
                own.send(user, "DELETE", NAME),
            ):
                assert_answer(reply, "forbidden")
