"""Stand-ins for the Job controller, the garbage collectors and one kubelet with endless room."""

from kubepace.api.units import format_time, parse_cpu, parse_time
from kubepace.common.samples import Usage
from kubepace.deadlinejob.targets.kubernetes.watches import controller_uid
from tests.model.api_server import NAMESPACE

SAMPLE_PERIOD = 15.0


def resources_of(pod):
    return pod["spec"].get("resources") or pod["spec"]["containers"][0]["resources"]


def requested(pod):
    return parse_cpu(resources_of(pod)["requests"]["cpu"])


def ending(job):
    return next(iter(job["status"].get("conditions", ())), None)


class Cluster:
    """Each Job has one pod of the same name, which uses all that it holds.

    Its command is the CPU-seconds that it needs.
    """

    def __init__(self, api, clock):
        self._api, self._clock = api, clock
        self._ticked_at = clock.now
        self.used = {}
        self.samples = {}
        self.frozen_until = 0.0
        """Until then the kubelet answers, but takes no new samples."""
        self.resizes_whole_pods = True

    def tick(self):
        now = self._clock.now
        elapsed, self._ticked_at = now - self._ticked_at, now
        for pod in self._api.items("pods"):
            self._run_pod(pod, elapsed, now)
        for job in self._api.items("jobs"):
            self._run_job(job, now)
        self._collect("jobs", owners="deadlinejobs")
        self._collect("pods", owners="jobs")

    def end_pod(self, name, exit_code):
        [status] = self._api.get("pods", name)["status"]["containerStatuses"]
        end = {"exitCode": exit_code, "finishedAt": format_time(self._clock.now)}
        status = status | {"state": {"terminated": status["state"]["running"] | end}}
        phase = "Failed" if exit_code else "Succeeded"
        self._api.merge("pods", name, {"status": {"phase": phase, "containerStatuses": [status]}})

    def _run_pod(self, pod, elapsed, now):
        name, [container] = pod["metadata"]["name"], pod["spec"]["containers"]
        if pod["status"]["phase"] == "Pending":
            self.used[name] = 0.0
            self._grant(pod, {"running": {"startedAt": format_time(now)}})
        elif pod["status"]["phase"] == "Running":
            [status] = pod["status"]["containerStatuses"]
            self.used[name] += parse_cpu(status["resources"]["requests"]["cpu"]) * elapsed
            key = NAMESPACE, name, container["name"]
            is_due = key not in self.samples or now - self.samples[key].at >= SAMPLE_PERIOD
            if is_due and now >= self.frozen_until:
                self.samples[key] = Usage(now, self.used[name])
            if self.used[name] >= float(container["command"][0]):
                self.end_pod(name, 0)
            elif status["resources"] != resources_of(pod):
                self._grant(pod, status["state"])

    def _grant(self, pod, state):
        [container] = pod["spec"]["containers"]
        status = {"name": container["name"], "state": state, "resources": resources_of(pod)}
        running = {"phase": "Running", "containerStatuses": [status]}
        if self.resizes_whole_pods:
            running["allocatedResources"] = resources_of(pod)["requests"]
        self._api.merge("pods", pod["metadata"]["name"], {"status": running})

    def _run_job(self, job, now):
        name, spec = job["metadata"]["name"], job["spec"]
        pod = self._api.find("pods", name)
        if end := ending(job):
            ttl = spec.get("ttlSecondsAfterFinished")
            if ttl is not None and now >= parse_time(end["lastTransitionTime"]) + ttl:
                self._api.delete("jobs", name)
        elif pod and pod["status"]["phase"] == "Succeeded":
            self._end_job(name, "Complete", succeeded=1, completionTime=format_time(now))
        elif "activeDeadlineSeconds" in spec or (pod and pod["status"]["phase"] == "Failed"):
            self._end_job(name, "Failed")
            if pod:
                self._api.delete("pods", name)
        elif pod is None:
            owner = {"uid": job["metadata"]["uid"], "controller": True}
            meta = spec["template"]["metadata"] | {"name": name, "ownerReferences": [owner]}
            placed = spec["template"]["spec"] | {"nodeName": "node"}
            status = {"phase": "Pending", "qosClass": "Burstable"}
            self._api.create("pods", {"metadata": meta, "spec": placed, "status": status})

    def _end_job(self, name, kind, **status):
        end = {"type": kind, "status": "True", "lastTransitionTime": format_time(self._clock.now)}
        self._api.merge("jobs", name, {"status": status | {"conditions": [end]}})

    def _collect(self, plural, owners):
        alive = {owner["metadata"]["uid"] for owner in self._api.items(owners)}
        for item in self._api.items(plural):
            if controller_uid(item) not in alive:
                self._api.delete(plural, item["metadata"]["name"])
