"""Specs and fleets for the tests of the scaling rule, and a run that keeps its state."""

from kubepace.api.loadscaler import LoadScalerSpec
from kubepace.common.state_codec import StateCodec
from kubepace.loadscaler.policy.replica_calculator import propose_replicas
from kubepace.loadscaler.policy.snapshot import Amounts, Fleet, Replica, Sample
from kubepace.loadscaler.policy.streaks import ScalingState, after_scaling

CODEC = StateCodec(ScalingState)


def spec(**fields):
    return LoadScalerSpec.model_validate({"replicas": {"max": 50}} | fields)


def replica(at, cpu, memory=1, *, name="web", window=15, cores=1, deletion_cost=None):
    """`cpu` and `memory` are percentages. With `at` None it has no sample."""
    used = Amounts(None if cpu is None else cores * cpu / 100, memory)
    sample = None if at is None else Sample(at - window, at, used)
    return Replica(name, Amounts(cores, 100), sample, deletion_cost)


def fleet(*replicas, count=None, expendable=0):
    return Fleet(len(replicas) if count is None else count, replicas, 60, expendable)


class Run:
    def __init__(self, **fields):
        self.spec = spec(**fields)
        self.state = ScalingState()

    @property
    def high_since(self):
        return self.state.high and self.state.high.since

    def see(self, now, *replicas, **fields):
        proposal, state = propose_replicas(self.spec, fleet(*replicas, **fields), self.state, now)
        self.state = CODEC.load(CODEC.dump(state))
        return proposal

    def hold(self, start, end, cpu, memory=1, *, ready=2, silent=0, **fields):
        """The last proposal, after samples every 15 s from `start` to `end`."""
        for now in range(start, end + 1, 15):
            replicas = [replica(now, cpu, memory)] * ready + [replica(None, None)] * silent
            proposal = self.see(now, *replicas, **fields)
        return proposal

    def act(self, at):
        self.state = after_scaling(self.state, at)
