"""What holds on any node, while every run does as it is told and the kubelet answers."""

from collections import Counter
from dataclasses import replace
from itertools import combinations

from hypothesis import example, given
from hypothesis import strategies as st

from benchmarks.sharing.kubelet import Kubelet, Pod
from kubepace.api.units import parse_cpu
from kubepace.deadlinejob.lending.policy.claims import NodeClaims
from kubepace.deadlinejob.lending.policy.lend import divide, share
from tests.deadlinejob.lending.claims import NOW, ahead, behind, claim, told

CPU = st.integers(50, 2000).map(lambda millis: millis / 1000)
ROUNDS, ROUND_SECONDS = 120, 5


@st.composite
def nodes(draw):
    claims = []
    for name in "abcdef"[: draw(st.integers(2, 6))]:
        allocated, other = draw(CPU), draw(CPU)
        more = {"due": NOW + draw(st.integers(1, 9)), "namespace": draw(st.sampled_from("xxxy"))}
        total = round(allocated + other, 3)
        choices = [
            ahead(name, total, keep=allocated, **more),
            behind(name, allocated, round(allocated + other / 4, 3), want=total, **more),
            claim(name, allocated, **more),
            claim(name, allocated, could_use=total, is_refused=True, **more),
        ]
        claims.append(draw(st.sampled_from(choices)))
    return claims


def play(claims, meddle=None, rounds=ROUNDS):
    """The node starts full. Yields the claims and what they are told, round after round."""
    pods = {each.id: Pod(each.allocated, each.allocated) for each in claims}
    kubelet = Kubelet(round(sum(each.allocated for each in claims), 3), list(pods.values()))
    loans = dict.fromkeys(pods)
    for now in range(int(NOW), int(NOW) + rounds * ROUND_SECONDS, ROUND_SECONDS):
        claims = meddle(claims, pods, kubelet, now - NOW) if meddle else claims
        kubelet.sync(now)
        kubelet.sync(now)
        seen = {each.id: _seen(each, pods[each.id], loans[each.id], now) for each in claims}
        shares = share(NodeClaims(0.0, seen), now)
        yield seen, shares
        for run, each in shares.items():
            loans[run] = each.loan
            if each.cpu not in (None, pods[run].requested):
                kubelet.resize(pods[run], each.cpu, now)


def _seen(first, pod, loan, now):
    waits = {"is_waiting": bool(pod.obstacle), "fits": pod.obstacle and pod.obstacle.fits}
    sizes = {
        "allocated": pod.allocated,
        "requested": pod.requested,
        "desired": max(first.desired, pod.allocated),
    }
    return replace(first, at=now, loan=loan, **sizes, **waits)


@given(nodes())
def test_nobody_goes_below_what_it_must_keep_and_no_cpu_leaves_a_namespace(claims):
    for seen, _ in play(claims):
        for first in claims:
            least = min(first.allocated, first.needs.keep) if first.needs else first.allocated
            assert seen[first.id].size >= least
        for namespace in "xy":
            ours = [each for each in claims if each.namespace == namespace]
            assert round(sum(seen[each.id].allocated - each.allocated for each in ours), 3) == 0


@given(nodes())
def test_a_shrink_is_for_a_raise_that_waits_and_frees_exactly_what_that_lacks(claims):
    for seen, shares in play(claims):
        orders = [(seen[run], each.cpu) for run, each in shares.items() if each.cpu]
        for namespace in "xy":
            ours = [(each, cpu) for each, cpu in orders if each.namespace == namespace]
            freed = sum(max(each.size - cpu, 0) for each, cpu in ours)
            lacking = [each.requested - each.fits for each, _ in ours if each.is_waiting]
            assert freed == 0 or [round(each - freed, 3) for each in lacking] == [0]


@given(nodes(), CPU, CPU)
@example([ahead("a", 1.1, 0.5), ahead("b", 3, 2), behind("c", 1, 2.2)], 1.0, 0.5)
@example([ahead("a", 1, 0.5), behind("b", 1, 1.3)], 1.0, 0.1)
def test_no_more_is_repaid_than_was_lent(claims, windfall, lack):
    def turn_the_tables(claims, pods, kubelet, seconds):
        """Borrowers grow from other room and need all of it. Then lenders fall behind."""
        if seconds != 100:
            return claims
        turned = []
        for each in claims:
            pod, more = pods[each.id], {"namespace": each.namespace, "due": each.due}
            if pod.allocated > each.allocated:
                pod.allocated = pod.requested = round(pod.allocated + windfall, 3)
                kubelet.capacity += windfall
            least = round(pod.allocated + lack / 10 * (pod.allocated < each.allocated), 3)
            want = max(least, each.allocated)
            turned.append(behind(each.id, pod.allocated, least, want, **more))
        return turned

    debts = Counter()
    for seen, shares in play(claims, turn_the_tables, rounds=40):
        for run, each in shares.items():
            if each.why and each.why.reason in ("Lent", "LoanRepaid"):
                [asker] = (c.id for c in seen.values() if c.loan and run in c.loan.leaves)
                cpu = seen[run].size - each.cpu
                if each.why.reason == "LoanRepaid":
                    assert round(cpu - debts[run, asker], 3) <= 0
                    assert parse_cpu(each.why.message.split()[2]) == round(cpu, 3)
                debts[asker, run] += cpu
                debts[run, asker] -= cpu


@given(CPU, CPU)
def test_a_raise_that_nobody_withdraws_does_not_keep_the_loan_from_the_borrower(stuck, lack):
    def leave_a_raise(claims, pods, kubelet, seconds):
        if seconds == 0:
            kubelet.resize(pods["suspended"], round(1 + stuck, 3), NOW - 10)
        return claims

    # A raise that is too large to be served first must cost the lender nothing.
    enough = lack + (stuck if stuck <= lack else 0)
    least = round(1 + lack, 3)
    lender = ahead("lender", round(1.01 + enough / 0.9, 3), keep=1)
    claims = [claim("suspended", 1, is_paced=False), lender, behind("late", 1, least)]
    *_, (seen, _) = play(claims, leave_a_raise, rounds=10)
    assert seen["late"].allocated == least
    assert seen["lender"].allocated == round(lender.allocated - enough, 3)


@given(nodes())
def test_it_comes_to_rest_and_no_run_changes_direction(claims):
    rounds = list(play(claims))
    assert all(each.cpu is None for _, shares in rounds[-20:] for each in shares.values())
    for first in claims:
        allocated = [seen[first.id].allocated for seen, _ in rounds]
        assert allocated in (sorted(allocated), sorted(allocated, reverse=True))


@given(nodes())
def test_neither_the_order_of_claims_nor_another_namespace_matters(claims):
    ours = [each for each in claims if each.namespace == "x"]
    assert told(*reversed(ours)).items() <= told(*claims).items()


@given(st.lists(CPU, max_size=6), st.integers(0, 4000))
def test_the_most_are_saved_and_of_those_the_earliest(lacks, millis):
    late = [behind(str(i), 1, round(1 + lack, 3), due=i) for i, lack in enumerate(lacks)]
    possible = (
        chosen
        for count in range(len(lacks), -1, -1)
        for chosen in combinations(range(len(lacks)), count)
        if round(1000 * sum(lacks[i] for i in chosen)) <= millis
    )
    assert tuple(map(int, divide(late, millis / 1000))) == next(possible)
