"""SavingsReports as the operator would store them, for the tests of what reads them."""

from datetime import timedelta

from kubepace.status.savings.window import day_of


def freed(cores, memory, money, runs=1, estimated=0):
    """Each of `cores` and `memory` is the hours held, and then those without pacing."""
    hours = dict(zip(("coreHours", "coreHoursUnpaced"), cores, strict=True))
    hours |= dict(zip(("gibHours", "gibHoursUnpaced"), memory, strict=True))
    return {"runs": runs, "estimatedRuns": estimated, "money": money} | hours


def workload(name, runs=1, met=1, failed=0, **savings):
    return {"workload": name, "runs": runs, "deadlinesMet": met, "failed": failed} | savings


def reports(namespace, now, days, currency="USD"):
    """Make one report for each week. `days` has each day's content, by its days before `now`."""
    weeks = {}
    for back in sorted(days, reverse=True):
        day = day_of(now) - timedelta(back)
        monday = str(day - timedelta(day.weekday()))
        weeks.setdefault(monday, []).append({"date": str(day)} | days[back])
    return [
        {
            "apiVersion": "kubepace.io/v1alpha1",
            "kind": "SavingsReport",
            "metadata": {"name": f"week-{monday}", "namespace": namespace},
            "spec": {"weekOf": monday},
            "status": {"currency": currency, "days": its_days},
        }
        for monday, its_days in weeks.items()
    ]


def a_month(now, name=str, *, batch="batch", shop="shop"):
    """Thirty like days of two namespaces, with a saving, a loss, a failure and a forecast."""
    own = {
        "workloads": [
            workload(name("cronjob/backup"), 3, 2, 1, saved=freed((2, 12), (8, 4), 0.5, runs=2)),
            workload(name("cronjob/index"), saved=freed((3, 4), (30, 10), -0.1, estimated=1)),
        ],
        "bandwidth": [{"pool": name("network"), "cost": 10, "topTierCost": 40}],
        "power": [{"pool": name("rack"), "hoursOff": 6, "kwhSaved": 0.5}],
        "nodes": {"used": 50, "hoursObserved": 12, "withoutKubepace": 60},
    }
    other = {"workloads": [workload(name("workflow/etl"), forecast=freed((1, 9), (2, 2), 0.25))]}
    return [
        *reports(batch, now, dict.fromkeys(range(30), own)),
        *reports(shop, now, dict.fromkeys(range(30), other)),
    ]


def listing(stored):
    """Stand in for the API server's list, with one report on each page."""

    async def list_reports(_, namespace):
        for report in stored:
            if namespace in (None, report["metadata"]["namespace"]):
                yield [report]

    return list_reports
