"""What adoption knows of a namespace while nothing is watched."""

from unittest.mock import Mock

import pytest

from kubepace.api.settings import Settings
from kubepace.deadlinejob.adoption.namespaces import NamespaceObserver
from kubepace.kube.informer import Informers


@pytest.mark.parametrize(("is_served", "policies"), [(True, None), (False, ())])
def test_policies_that_are_switched_off_are_known_not_to_apply(is_served, policies):
    settings = Settings(adoption={"enabled": True, "policies": is_served})
    observer = NamespaceObserver(Informers(Mock(), cluster_wide=True), settings)
    assert observer.of("batch").policies == policies
