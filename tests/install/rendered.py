"""Looks into what the chart has rendered."""


def named(rendered, kind, name="kubepace"):
    [found] = [o for o in rendered if (o["kind"], o["metadata"]["name"]) == (kind, name)]
    return found


def rights(rendered, account=None):
    """(namespace, group, resource, verb, name) for all that is bound. None stands for any."""
    roles = {
        (o["kind"], o["metadata"].get("namespace"), o["metadata"]["name"]): o for o in rendered
    }
    return {
        (namespace, group, resource, verb, name)
        for binding in rendered
        if binding["kind"].endswith("RoleBinding")
        and account in (None, *(each["name"] for each in binding["subjects"]))
        for namespace in [binding["metadata"].get("namespace")]
        for rule in roles[binding["roleRef"]["kind"], namespace, binding["roleRef"]["name"]][
            "rules"
        ]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
        for name in rule.get("resourceNames", [None])
    }
