import pytest

from tests.bandwidthpool.policy.tiering.groups import Group, M


def after_a_surge(strategy="Performance", first=42, then=150, periods=4, period=60):
    """Idle at 50M, after some periods at the load `first` and a surge that went on to `then`."""
    group = Group(strategy=strategy, period=period)
    group.run((1 + periods) * period, first)
    for seconds, demand in ((60, 1), (10, 30), (3 * period, then), (3 * period, 1)):
        group.run(seconds, demand)
    assert group.moves[-1] == 50
    return group


def surge(group, load=30):
    return group.see(group.now + 10, load)


def test_a_surge_is_upgraded_before_it_shows_as_saturation():
    group = after_a_surge()
    choice = surge(group)
    assert (choice.rate, choice.why.reason) == (400 * M, "Surge")
    assert group.ask(group.now) == choice


def test_cost_saves_by_stopping_under_the_top_and_bets_on_the_tier_of_earlier_bursts():
    assert surge(after_a_surge("Cost", first=1)).rate == 200 * M


def test_a_small_rise_is_no_surge():
    assert surge(after_a_surge(), 25).rate == 50 * M


def test_a_surge_is_ignored_if_the_last_one_came_to_nothing():
    assert surge(after_a_surge(then=30)).rate == 50 * M


def test_a_surge_is_ignored_if_nothing_was_saved():
    assert surge(after_a_surge(first=39)).rate == 50 * M


def test_a_long_period_is_not_forfeited_for_a_surge():
    assert surge(after_a_surge(period=300)).rate == 50 * M


@pytest.mark.parametrize(("periods", "bets"), [(4, 1), (25, 3), (150, 10)])
def test_bets_stop_when_the_savings_are_spent(periods, bets):
    group = after_a_surge(periods=periods)
    reasons = []
    for _ in range(bets + 2):
        why = group.run(10, 30).why
        reasons.append(why and why.reason)
        group.run(60, 150)
        group.run(410, 1)
    assert reasons == ["Surge"] * bets + [None] * 2
