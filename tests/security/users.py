"""Unprivileged users, and what the API server answers them."""

from contextlib import contextmanager

import yaml

from tests.support.helm import template
from tests.support.space import Space
from tests.support.waiting import wait_for

RBAC = "rbac.authorization.k8s.io"


def allow(group, resource, *verbs, **more):
    return {"apiGroups": [group], "resources": [resource], "verbs": list(verbs)} | more


def access(namespace, rights):
    """A user for each set of rights, and one for each stock role."""
    roles = dict.fromkeys(rights, "Role") | dict.fromkeys(("view", "edit", "admin"), "ClusterRole")
    for name, kind in roles.items():
        head = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name, "namespace": namespace}}
        if name in rights:
            yield head | {"kind": "Role", "rules": rights[name]}
        yield head | {
            "kind": "RoleBinding",
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"apiGroup": RBAC, "kind": "User", "name": name}],
        }


class UserSpace(Space):
    plural: str

    def send(self, user, method, name=None, **options):
        headers = {"Impersonate-User": user}
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        return self.api.request(method, self.plural, self.name, name, headers=headers, **options)


def refusal(reply):
    return "" if reply.ok else reply.json()["message"]


def assert_answer(reply, cause):
    if cause is None:
        assert reply.ok, reply.text
    else:
        assert reply.status_code == 403, reply.text
        assert cause in refusal(reply)


def rendered(release, *templates, **values):
    only = [f"--show-only=templates/{name}.yaml" for name in templates]
    return template(values, *only, release=release)


@contextmanager
def guarding(cluster, space, rights, text, cause):
    """Applies the chart's `text`, and waits until it refuses the user `submitter` for `cause`."""
    try:
        cluster.kubectl("apply", "-f", "-", input=yaml.safe_dump_all(access(space.name, rights)))
        cluster.kubectl("apply", "--server-side", "-f", "-", input=text)
        wait_for(lambda: cause in refusal(space.create_as("submitter")), "the policy")
        wait_for(lambda: space.create_as("admin").ok, "the roles to be aggregated")
        wait_for(lambda: space.send("view", "GET").ok, "the roles to be aggregated")
        yield
    finally:
        cluster.kubectl("delete", "--ignore-not-found", "-f", "-", input=text)
        space.remove()
