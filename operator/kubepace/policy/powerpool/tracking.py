"""Brings each machine of a pool up to date, before anything is planned."""

import math

from kubepace.api.powernode import PowerNodeSpec, PowerNodeStatus
from kubepace.api.powerpool import PowerPool
from kubepace.policy.power.model import Role
from kubepace.policy.powerpool import results
from kubepace.policy.powerpool.bookings import booked_machines
from kubepace.policy.powerpool.identity import mismatch, nodes_by_uuid
from kubepace.policy.powerpool.inheritance import note_inheritance
from kubepace.policy.powerpool.lifecycle import advance
from kubepace.policy.powerpool.ownership import Holdings, senders_of, twins_among
from kubepace.policy.powerpool.release import request_in
from kubepace.policy.powerpool.sighting import Sighting
from kubepace.policy.powerpool.snapshot import Heartbeat, PowerReading, Snapshot
from kubepace.policy.powerpool.stopping import review_stop
from kubepace.policy.powerpool.track import Track


def track_machines(
    pool: PowerPool, held: Holdings, snapshot: Snapshot, now: float, *, releasing: bool
) -> dict[str, Track]:
    senders = senders_of(pool.spec.nodes).union(*(claim.senders for claim in snapshot.claims))
    twins = twins_among(pool.spec.nodes, snapshot.claims)
    is_asked_anew = releasing and pool.status.release != request_in(pool.metadata)
    booked = booked_machines(snapshot.requests, now)
    tracks: dict[str, Track] = {}
    for name, machine in held.machines.items():
        record = snapshot.records.get(name)
        old = record.status if record else PowerNodeStatus()
        generation = record.metadata.generation if record else 1
        is_releasing = releasing or name in held.unlisted
        known = {
            "observed_generation": generation,
            "pool": pool.metadata.name,
            "machine": machine,
            "releasing_since": old.releasing_since if is_releasing else None,
        }
        if is_releasing and (is_asked_anew or old.releasing_since is None):
            # Whoever asks again may have mended what failed before.
            known |= {"releasing_since": math.ceil(now), "start_failures": 0}
        if old.observed_generation != generation:
            known["stop_not_before"] = None
        tracks[name] = Track(
            machine=machine,
            pool=pool.spec,
            orders=record.spec if record else PowerNodeSpec(),
            status=old.model_copy(update=known),
            seen=_sighting(name, snapshot),
            now=now,
            is_busy=name in snapshot.busy,
            is_releasing=is_releasing,
            rival=held.rivals.get(name),
            twin=twins.get(name),
            is_sender=name in senders,
            booked_for=booked.get(name),
            blind_spot=snapshot.cluster.blind_spot,
            mistake=snapshot.mistake,
            refusal=old.trouble("OrderRefused") if old.observed_generation == generation else None,
        )
        note_inheritance(tracks[name], old)
    for outcome in snapshot.outcomes:
        if track := tracks.get(outcome.node):
            results.enter(track, outcome)
    nodes = nodes_by_uuid((name, node.system_uuid) for name, node in snapshot.cluster.nodes.items())
    for name, track in tracks.items():
        advance(track)
        seen, woken = track.seen, track.status.woken_identity
        track.mismatch = mismatch(name, seen.reading.identity, seen.system_uuid, woken, nodes)
        review_stop(track)
    return tracks


def _sighting(name: str, snapshot: Snapshot) -> Sighting:
    return Sighting(
        node=snapshot.cluster.nodes.get(name),
        work=tuple(pod for pod in snapshot.cluster.pods.get(name, ()) if pod.role is Role.WORK),
        reading=snapshot.readings.get(name) or PowerReading(),
        heartbeat=snapshot.heartbeats.get(name) or Heartbeat(),
    )
