"""Gathers the steps for each device, with the reason for them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kubepace.api.amounts import format_rate
from kubepace.policy.shaping import changes, layout, steps
from kubepace.policy.shaping.changes import Step
from kubepace.policy.shaping.kernel import Kernel
from kubepace.policy.shaping.layout import Order
from kubepace.policy.shaping.orders import ifbs_by_veth


@dataclass(frozen=True, slots=True)
class Task:
    """Steps that depend on each other."""

    device: str
    why: str
    steps: tuple[Step, ...]


def shaping(
    kernel: Kernel,
    wanted: Mapping[int, Order],
    standing: Mapping[int, Order],
    names: Mapping[str, str],
) -> Iterator[Task]:
    ifbs = ifbs_by_veth(kernel)
    for index, order in wanted.items():
        veth, before = kernel.devices[index], standing.get(index)
        if needed := tuple(steps.to_shape(veth, ifbs.get(index), order)):
            pod, rate = names.get(order.pod_uid, "a pod"), format_rate(order.rate)
            why = (
                f"Restoring the limit of {rate} on {pod}: the kernel differs from it"
                if before == order
                else f"Limiting {pod} to {rate}: the order for its group {order.group}"
                + (" has changed" if before else " applies to it")
            )
            yield Task(veth.name, why, needed)


def releasing(
    kernel: Kernel,
    wanted: Mapping[int, Order],
    standing: Mapping[int, Order],
    names: Mapping[str, str],
) -> Iterator[Task]:
    """Removes all of the agent's own that is not wanted."""
    ifbs = ifbs_by_veth(kernel)
    for index, device in kernel.devices.items():
        if device.kind == "veth" and index not in wanted:
            if needed := tuple(steps.to_release(device, ifbs.get(index))):
                pod = names.get(standing[index].pod_uid, "a pod") if index in standing else "a pod"
                foreign = steps.foreign_qdisc(device, ifbs.get(index))
                cause = f"{foreign} is somebody else's" if foreign else "no order applies to it"
                yield Task(device.name, f"Releasing {pod}: {cause}", needed)
        elif layout.is_own_ifb(device):
            veth = kernel.devices.get(layout.veth_of(device) or 0)
            if veth is None or veth.kind != "veth":
                why = "Removing an ifb device: its veth is gone"
                yield Task(device.name, why, (changes.DeleteIfb(device.name),))
