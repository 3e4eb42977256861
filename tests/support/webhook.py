"""The chart's webhook, pointed at operators that run as child processes on loopback."""

from contextlib import ExitStack, contextmanager

import yaml

from kubepace.api.names import PLAN_GATE
from tests.support.adoption import paced_pod
from tests.support.helm import render
from tests.support.operator import Operator
from tests.support.space import Space
from tests.support.supervisor import free_port
from tests.support.waiting import wait_for

GATE = {"name": PLAN_GATE}
WEBHOOKS = "mutatingwebhookconfigurations"


def dry_run(space, body):
    return space.api.call("POST", "pods", space.name, json=body, params={"dryRun": "All"})


def is_gated(pod):
    return GATE in pod["spec"].get("schedulingGates", ())


def gates_a_pod(space):
    return is_gated(dry_run(space, paced_pod("probe")))


class Hooked(Space):
    """A namespace whose operator serves the webhook."""

    def replica(self, folder, port, **webhook):
        names = {"configuration": self.configuration, "secret": self.secret, "port": port}
        settings = {"planner": {"webhook": names | webhook}, "maxCpu": 8}
        settings["adoption"] = {"policies": True}
        folder.mkdir(exist_ok=True)
        return Operator(self.cluster, folder, "-n", self.name, settings=settings)

    def point_at(self, port):
        [webhook] = self.manifest["webhooks"]
        webhook["clientConfig"] = {"url": f"https://127.0.0.1:{port}/pods"}
        self.cluster.kubectl("apply", "--server-side", "-f", "-", input=yaml.dump(self.manifest))


@contextmanager
def hooked_space(cluster, api, folder, **webhook):
    with ExitStack() as cleanup:
        space, port = Hooked(api), free_port()
        cleanup.callback(space.remove)
        values = {"namespaces": [space.name], "planner": {"readCluster": True}}
        values["adoption"] = {"policies": True}
        rendered = render(values, release=space.name, namespace="default")
        [space.manifest] = [each for each in rendered if "webhooks" in each]
        [secret] = [each for each in rendered if each["kind"] == "Secret"]
        space.cluster, space.secret = cluster, secret["metadata"]["name"]
        space.configuration = space.manifest["metadata"]["name"]
        api.call("POST", "secrets", "default", json=secret)
        space.point_at(port)
        cleanup.callback(api.request, "DELETE", WEBHOOKS, name=space.configuration)
        space.operator = space.replica(folder, port, **webhook)
        cleanup.callback(space.operator.stop)
        space.operator.start()
        wait_for(lambda: gates_a_pod(space), "the webhook", explain=lambda: space.operator.log)
        yield space
    assert "Traceback" not in space.operator.log, space.operator.log
