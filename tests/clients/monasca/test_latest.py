"""The newest sample of a metric, which `progress.monasca` reads."""

import time

import pytest

from kubepace.common.errors import TransientError
from tests.support.monasca import measurement


async def test_it_is_the_newest_sample_since_the_start(monasca, monasca_client, name, hour_ago):
    monasca.store([measurement("done", hour_ago + at, at, job=name) for at in (10, 20.25)])
    assert await monasca_client.latest("done", {"job": name}, hour_ago) == (hour_ago + 20.25, 20.25)
    assert await monasca_client.latest("done", {"job": name}, hour_ago + 20.5) is None
    assert await monasca_client.latest("never.sent", {}, hour_ago) is None


async def test_several_series_are_an_error_that_says_so(monasca, monasca_client, name, hour_ago):
    now = int(time.time())
    monasca.store([measurement("done", now, part, job=name, part=str(part)) for part in (1, 2)])
    with pytest.raises(TransientError, match="2 series of done match; add dimensions"):
        await monasca_client.latest("done", {"job": name}, hour_ago)
    assert await monasca_client.latest("done", {"job": name, "part": "2"}, hour_ago) == (now, 2)


async def test_unusual_text_matches_only_itself(monasca, monasca_client, name, hour_ago):
    values = ["team/it's #1", "a:b+c%20", "übung.*", "übung.1"]
    monasca.store([measurement(name, hour_ago, n, job=value) for n, value in enumerate(values)])
    for n, value in enumerate(values):
        assert await monasca_client.latest(name, {"job": value}, hour_ago) == (hour_ago, n)


@pytest.mark.parametrize(
    ("metric", "dimensions"),
    [
        ("two words", {}),
        ("", {}),
        ("done", {"job": "a|b"}),
        ("done", {"job": "a,host:b"}),
        ("done", {"job": ""}),
        ("done", {"job": "line\n"}),
        ("done", {"job": "x" * 256}),
        ("done", {"job:a": "b"}),
        ('done"', {"job": "a"}),
        ("done", {"_region": "a"}),
    ],
)
async def test_text_that_would_change_the_query_is_refused_before_any_call(
    monasca_client_of, metric, dimensions
):
    monasca_client = monasca_client_of(
        {"type": "monasca", "url": "http://127.0.0.1", "credentialsFile": "absent"}
    )
    with pytest.raises(TransientError, match=r"Monasca (metric|dimension) .* must"):
        await monasca_client.latest(metric, dimensions, 0)
