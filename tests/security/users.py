"""Unprivileged users, and what the API server answers them."""

from tests.support.space import Space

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
