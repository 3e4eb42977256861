import pytest

from tests.support.mesos import mesos_site


@pytest.fixture
def site(request):
    """Its parameter, if any, is the version of Chronos."""
    with mesos_site(chronos_version=getattr(request, "param", 3), retry_delay=0.1) as started:
        yield started
