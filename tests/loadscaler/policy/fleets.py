"""Specs and fleets for the tests of the scaling rule, and a run that keeps its memory."""

from kubepace.api.loadscaler import LoadScalerSpec
from kubepace.common.state_codec import StateCodec
from kubepace.loadscaler.policy.replica_calculator import propose_replicas
from kubepace.loadscaler.policy.snapshot import Amounts, Fleet, Replica, Sample
from kubepace.loadscaler.policy.streaks import ScalingState, after_scaling

NOTES = StateCodec(ScalingState)


def spec(**fields):
    return LoadScalerSpec.model_validate({"replicas": {"max": 50}} | fields)


def replica(at, cpu, memory=1, *, name="web", window=15, cores=1, keep_rank=0):
    """`cpu` and `memory` are percentages. With `at` None it has no sample."""
    used = Amounts(None if cpu is None else cores * cpu / 100, memory)
    sample = None if at is None else Sample(at - window, at, used)
    return Replica(name, Amounts(cores, 100), sample, keep_rank)


def fleet(*replicas, count=None, expendable=0):
    return Fleet(len(replicas) if count is None else count, replicas, 60, expendable)


class Run:
    def __init__(self, **fields):
        self.spec = spec(**fields)
        self.memory = ScalingState()

    def see(self, now, *replicas, **fields):
        advice, memory = propose_replicas(self.spec, fleet(*replicas, **fields), self.memory, now)
        self.memory = NOTES.load(NOTES.dump(memory))
        return advice

    def hold(self, start, end, cpu, memory=1, *, ready=2, silent=0, **fields):
        """The last advice, after samples every 15 s from `start` to `end`."""
        for now in range(start, end + 1, 15):
            replicas = [replica(now, cpu, memory)] * ready + [replica(None, None)] * silent
            advice = self.see(now, *replicas, **fields)
        return advice

    def act(self, at):
        self.memory = after_scaling(self.memory, at)
