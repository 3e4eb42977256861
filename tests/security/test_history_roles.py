"""What the stock roles may do with the histories and reports that only the operator writes."""

import pytest
import yaml

from tests.security.users import RBAC, rendered

DELETE = {"delete", "deletecollection"}


@pytest.mark.parametrize(
    ("plural", "for_editors"),
    [("workhistories", DELETE), ("workflowhistories", DELETE), ("savingsreports", set())],
)
def test_viewers_read_and_editors_forget_histories_but_nobody_writes(plural, for_editors):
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
    assert verbs("edit") - verbs("view") == for_editors
