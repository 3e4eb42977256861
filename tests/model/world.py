"""The stand-ins, the operator and the referee, on one clock."""

from tests.model.api_server import ApiServer
from tests.model.clock import Clock
from tests.model.cluster import Cluster
from tests.model.link import Faults, Kubelet
from tests.model.process import Process
from tests.model.referee import Referee

TICK = 2.0


class World:
    def __init__(self):
        self.clock, self.faults = Clock(), Faults()
        self.api = ApiServer(self.clock)
        self.cluster = Cluster(self.api, self.clock)
        self._kubelet = Kubelet(self.cluster, self.clock, self.faults)
        self.referee = Referee(self.api, self.clock, self._kubelet, self._shown)
        self._process = None
        self.start()

    def start(self, versions_behind=0):
        since = max(0, self.api.version - versions_behind)
        with self.clock.in_force():
            self._process = Process(self.api, self.clock, self.faults, self._kubelet, since)

    def kill(self):
        if self._process:
            with self.clock.in_force():
                self._process.kill()
        self._process = None

    def heal(self):
        vars(self.faults).update(vars(Faults()))
        self.cluster.frozen_until = 0.0

    def advance(self, seconds, until=lambda: False):
        end = self.clock.now + seconds
        with self.clock.in_force():
            while self.clock.now < end and not until():
                self._tick()

    def _tick(self):
        if self._process is None:
            self.clock.elapsed += TICK
        else:
            self._process.run(TICK)
            if self._process.client.is_killed:
                self.kill()
                self.start()
        self.cluster.tick()
        self.referee.note_the_time()
        assert not self.referee.fouls, self.referee.fouls[0]

    def _shown(self):
        return self._process.shown if self._process else ()
