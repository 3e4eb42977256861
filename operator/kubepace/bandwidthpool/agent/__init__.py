"""The node agent, `kubepace agent`, which limits each pod to the rate that its pool has ordered.

Start with `main`, whose loop reads the kernel through `netlink`, asks `policy` what to change,
and reports through `cluster`. The agent also sends the packets of `wake_on_lan` for PowerPools.
"""
