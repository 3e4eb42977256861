"""Jobs and pods that ask to be paced, and ways to see what became of them."""

import re
from contextlib import contextmanager
from pathlib import Path

from kubepace.api.base import API_VERSION
from tests.support.manifests import job_spec, pod_spec, sleeper
from tests.support.waiting import wait_for

GUIDE = Path(__file__).parents[2] / "docs" / "labelled-jobs.md"
LABEL = {"kubepace.io/paced": "true"}
SMALL = {"requests": {"cpu": "10m"}}
MERGE = {"Content-Type": "application/merge-patch+json"}


def ours(**annotations):
    return {f"kubepace.io/{name.replace('_', '-')}": text for name, text in annotations.items()}


def asking(name, **annotations):
    """Metadata. An annotation that is None is left out."""
    written = ours(**{"deadline": "1h", "cpu_max": "50m"} | annotations)
    kept = {key: text for key, text in written.items() if text is not None}
    return {"name": name, "labels": dict(LABEL), "annotations": kept}


def paced_job(name, spec=None, **annotations):
    spec = spec or job_spec(sleeper(resources=SMALL))
    return {"metadata": asking(name, **annotations), "spec": spec}


def paced_pod(name, spec=None, **annotations):
    spec = spec or pod_spec(sleeper(resources=SMALL))
    return {"metadata": asking(name, **annotations), "spec": spec}


def post(space, plural, body):
    return space.api.call("POST", plural, space.name, json=body)


def mark(space, plural, name, **metadata):
    return space.api.call(
        "PATCH", plural, space.name, name, json={"metadata": metadata}, headers=MERGE
    )


def adopters(space, item):
    selector = f"kubepace.io/adopted-uid={item['metadata']['uid']}"
    return space.items("deadlinejobs", labelSelector=selector)


def wait_adopter(space, item, test=bool):
    def probe():
        return next(filter(test, adopters(space, item)), None)

    return space.wait(item["metadata"]["name"], probe, "its DeadlineJob")


def told(space, item, reason):
    selector = f"involvedObject.uid={item['metadata']['uid']},reason={reason},source=kubepace"
    return space.items("events", fieldSelector=selector)


def wait_told(space, item, reason):
    return space.wait(item["metadata"]["name"], lambda: told(space, item, reason), reason)[-1]


class PolicyHandle:
    """A PacingPolicy over some test namespaces, which is named after the first."""

    def __init__(self, spaces):
        self.api, self.name, self.operator = spaces[0].api, spaces[0].name, spaces[0].operator

    def edit(self, **spec):
        self.api.call("PATCH", "pacingpolicies", name=self.name, json={"spec": spec}, headers=MERGE)

    def status(self):
        return self.api.call("GET", "pacingpolicies", name=self.name).get("status", {})

    def wait_status(self, test, what):
        def explain():
            return f"{self.status()}\n{self.operator.log[-3000:]}"

        return wait_for(lambda: test(found := self.status()) and found, what, 90, explain)


@contextmanager
def pacing_policy(*spaces, **spec):
    policy = PolicyHandle(spaces)
    labels = {"rollout": policy.name}
    for space in spaces:
        body = {"metadata": {"labels": labels}}
        policy.api.call("PATCH", "namespaces", name=space.name, json=body, headers=MERGE)
    spec["namespaceSelector"] = {"matchLabels": labels}
    head = {"apiVersion": API_VERSION, "kind": "PacingPolicy", "metadata": {"name": policy.name}}
    policy.api.call("POST", "pacingpolicies", json=head | {"spec": spec})
    try:
        yield policy
    finally:
        policy.api.request("DELETE", "pacingpolicies", name=policy.name)


def recipe(heading):
    return re.search(rf"### {heading}\n.*?```\w+\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
