"""What the stock roles may do with WorkHistories and WorkflowHistories."""

import pytest
import yaml

from tests.security.users import RBAC, rendered


@pytest.mark.parametrize("plural", ["workhistories", "workflowhistories"])
def test_viewers_read_and_editors_forget_but_nobody_writes(plural):
    roles = list(yaml.safe_load_all(rendered("kubepace", "user-roles")))

    def verbs(stock_role):
        return {
            verb
            for role in roles
            if f"{RBAC}/aggregate-to-{stock_role}" in role["metadata"]["labels"]
            for rule in role["rules"]
            if plural in rule["resources"]
            for verb in rule["verbs"]
        }

    assert verbs("view") == {"get", "list", "watch"}
    assert verbs("edit") - verbs("view") == {"delete", "deletecollection"}
