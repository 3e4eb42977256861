"""A namespace of its own for a test, with short ways to act in it and to look at it."""

import uuid
from datetime import datetime

import yaml

from kubepace.api.units import parse_cpu
from tests.support.manifests import deadline_job
from tests.support.waiting import wait_for


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def condition(status, kind):
    return next((each for each in status.get("conditions", ()) if each["type"] == kind), {})


def held_cpu(pod, side="requests", container="main"):
    """What the kubelet has really given the container."""
    for status in pod["status"].get("containerStatuses", ()):
        if status["name"] == container and "running" in status["state"]:
            cpu = status.get("resources", {}).get(side, {}).get("cpu")
            return cpu and parse_cpu(cpu)
    return None


class Space:
    def __init__(self, api):
        self.api, self.name, self.operator = api, f"test-{uuid.uuid4().hex[:8]}", None
        api.call("POST", "namespaces", json={"metadata": {"name": self.name}})
        wait_for(lambda: self.find("serviceaccounts", "default"), "a service account")

    def remove(self):
        """Returns once its pods are gone, so that the next test has the node to itself."""
        self.api.call("DELETE", "namespaces", name=self.name)
        for plural in ("deadlinejobs", "jobs", "pods"):
            self.api.request("DELETE", plural, self.name, params={"gracePeriodSeconds": 0})

    def create(self, plural, name, **body):
        return self.api.call("POST", plural, self.name, json={"metadata": {"name": name}} | body)

    def submit(self, name, **spec):
        return self.api.call("POST", "deadlinejobs", self.name, json=deadline_job(name, **spec))

    def try_edit(self, name, plural="deadlinejobs", **spec):
        headers = {"Content-Type": "application/merge-patch+json"}
        return self.api.request(
            "PATCH", plural, self.name, name, json={"spec": spec}, headers=headers
        )

    def edit(self, name, plural="deadlinejobs", **spec):
        reply = self.try_edit(name, plural, **spec)
        assert reply.ok, reply.text

    def delete(self, plural, name):
        self.api.call("DELETE", plural, self.name, name, json={"propagationPolicy": "Background"})

    def find(self, plural, name):
        reply = self.api.request("GET", plural, self.name, name)
        assert reply.status_code in (200, 404), reply.text
        return reply.json() if reply.ok else None

    def items(self, plural, **params):
        found = self.api.call("GET", plural, self.name, params=params)["items"]
        return sorted(found, key=lambda item: item["metadata"]["creationTimestamp"])

    def jobs(self, name):
        return self.items("jobs", labelSelector=f"kubepace.io/deadline-job={name}")

    def pods(self, name, label="kubepace.io/deadline-job"):
        return self.items("pods", labelSelector=f"{label}={name}")

    def events(self, name):
        selector = f"involvedObject.kind=DeadlineJob,involvedObject.name={name}"
        return self.items("events", fieldSelector=selector)

    def status(self, name):
        return self.find("deadlinejobs", name).get("status", {})

    def explain(self, name):
        log = self.operator.log[-4000:] if self.operator else ""
        return f"{yaml.safe_dump(self.find('deadlinejobs', name))}\n{log}"

    def wait(self, name, probe, what, timeout=60):
        return wait_for(probe, f"{name}: {what}", timeout, lambda: self.explain(name))

    def wait_status(self, name, test, what="its status", timeout=60):
        def probe():
            status = self.status(name)
            return status if status and test(status) else None

        return self.wait(name, probe, what, timeout)

    def wait_condition(self, name, kind, reason=None, truth="True", timeout=60):
        def holds(status):
            found = condition(status, kind)
            return found.get("status") == truth and reason in (None, found["reason"])

        return condition(self.wait_status(name, holds, f"{kind} {truth} {reason}", timeout), kind)

    def wait_finished(self, name, timeout=60):
        return self.wait_status(name, lambda status: "finishedAt" in status, "its end", timeout)

    def wait_cpu(self, name, cpu=None, label="kubepace.io/deadline-job", timeout=60):
        """Returns the newest pod, once it runs with that request, or with any."""

        def probe():
            for pod in self.pods(name, label)[-1:]:
                if (held := held_cpu(pod)) and cpu in (None, held):
                    return pod
            return None

        return self.wait(name, probe, f"a pod with {cpu} CPU", timeout)
