"""Builders for the claims on one node."""

from kubepace.api.deadlinejob.status import Party
from kubepace.deadlinejob.lending.policy.claims import CpuClaim, CpuNeeds, NodeClaims
from kubepace.deadlinejob.lending.policy.lend import share

NOW = 10_000.0


def claim(name, allocated, **more):
    basics = {"id": name, "job": name, "namespace": "team", "node": "n1", "at": NOW}
    sizes = {
        "allocated": allocated,
        "requested": allocated,
        "desired": allocated,
        "due": NOW + 1000,
    }
    return CpuClaim(**basics | sizes | more)


def ahead(name, allocated, keep, **more):
    needs = CpuNeeds(least=keep / 2, floor=keep / 1.2, want=min(allocated, keep), keep=keep)
    return claim(name, allocated, **{"needs": needs} | more)


def behind(name, allocated, least, want=None, **more):
    want = want or least
    needs = CpuNeeds(least=least, floor=want, want=want, keep=round(1.2 * want, 3))
    return claim(
        name, allocated, **{"needs": needs, "desired": 2 * want, "is_refused": True} | more
    )


def parties(**given):
    return {run: Party(job=run, given=cpu) for run, cpu in given.items()}


def gave(cpu, to, asked_at):
    return {to: Party(job=to, given=cpu, last_given=cpu, last_asked_at=asked_at)}


def waiting(requested, fits):
    return {"requested": requested, "is_waiting": True, "fits": fits}


def told(*claims, since=0.0, left=()):
    return share(NodeClaims(since, {each.id: each for each in claims}, frozenset(left)), NOW)


def sizes(*claims, **node):
    return {run: each.cpu for run, each in told(*claims, **node).items() if each.cpu is not None}
