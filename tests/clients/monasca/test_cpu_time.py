"""CPU time, read from the real Monasca."""

import pytest

from kubepace.clients import monasca as client
from kubepace.clients.monasca import SYSTEM_TIME, USER_TIME
from kubepace.common.errors import TransientError
from kubepace.common.samples import Usage
from tests.support.monasca import measurement


@pytest.fixture
def ticks(name, hour_ago):
    """Samples of one counter, by their seconds from `hour_ago`."""

    def samples(by_second, metric=USER_TIME, hostname="a", **more):
        return [
            measurement(metric, hour_ago + at, value, name=name, hostname=hostname, **more)
            for at, value in by_second.items()
        ]

    return samples


@pytest.fixture
def read(monasca_client, name, hour_ago):
    return lambda before=None: monasca_client.cpu_time({"name": name}, hour_ago, before)


async def test_user_and_system_ticks_become_seconds_at_the_time_of_the_sample(
    monasca, ticks, read, hour_ago
):
    system = ticks({10.004: 50, 40.004: 250}, SYSTEM_TIME)
    monasca.store(ticks({10: 1000, 40: 4000}) + system)
    assert (await read()).usage == Usage(hour_ago + 40, 42.5)


async def test_missing_metrics_are_unknown_and_never_zero_cpu(read):
    first = await read()
    assert first.usage is None
    assert await read(first) == first


async def test_an_empty_system_time_reply_is_tolerated(monasca, ticks, read, hour_ago):
    monasca.store(ticks({10: 1000}))
    assert (await read()).usage == Usage(hour_ago + 10, 10.0)


async def test_containers_add_up_over_resets_and_hosts(monasca, ticks, read, hour_ago):
    on_a = ticks({10: 100, 40: 3000, 70: 200, 100: 1000}) + ticks({40: 100, 100: 7}, SYSTEM_TIME)
    on_b = ticks({130: 50, 160: 2000}, hostname="b", image="encoder")
    monasca.store(on_a + on_b)
    assert (await read()).usage == Usage(hour_ago + 160, 61.07)


async def test_late_samples_of_an_older_container_are_not_counted_twice(
    monasca, ticks, read, hour_ago
):
    elsewhere = ticks({-50: 80_000, -20: 83_000, 10: 86_000, 40: 86_500}, hostname="b")
    monasca.store(ticks({-20: 9000, 10: 9900}) + elsewhere)
    waiting = await read()
    assert waiting.usage is None

    monasca.store(ticks({40: 500, 70: 3500}))
    assert (await read(waiting)).usage == Usage(hour_ago + 70, 35.0)


async def test_a_poll_reads_on_from_the_last_and_takes_in_late_samples(
    monasca, ticks, read, hour_ago
):
    monasca.store(ticks({10: 100, 40: 3000, 70: 100, 1000: 5000}))
    first = await read()
    assert first.usage == Usage(hour_ago + 1000, 80.0)
    assert await read(first) == first

    late = ticks({900: 700}, hostname="b") + ticks({1000: 300}, SYSTEM_TIME)
    monasca.store(late + ticks({1030: 6000}))
    second = await read(first)
    assert second.usage == Usage(hour_ago + 1030, 100.0) == (await read()).usage

    # Only a reading from scratch sees that a settled sample was overwritten.
    monasca.store(ticks({41: 4000}))
    assert (await read(second)).usage == second.usage
    assert (await read()).usage.cpu_seconds == 110.0


async def test_counters_of_another_run_are_not_carried_over(
    monasca, ticks, read, monasca_client, name, hour_ago
):
    monasca.store(ticks({10: 100, 40: 3000, 700: 100, 1400: 900}))
    later = await monasca_client.cpu_time({"name": name}, hour_ago + 690, await read())
    assert later.usage == Usage(hour_ago + 1400, 9.0)


async def test_paging_loses_no_sample_of_any_series_and_has_a_bound(
    monasca, ticks, read, hour_ago, monkeypatch
):
    # Every second sample ends a container, so each one that is lost shows in the total.
    sawtooth = {10 * step: 100 if step % 2 else 0 for step in range(20)}
    monasca.store([item for host in "abc" for item in ticks(sawtooth, hostname=host)])
    monkeypatch.setattr(client, "PAGE_SIZE", 14)
    assert (await read()).usage == Usage(hour_ago + 190, 30.0)

    monkeypatch.setattr(client, "MAX_REQUESTS", 3)
    with pytest.raises(TransientError, match="too many samples"):
        await read()
