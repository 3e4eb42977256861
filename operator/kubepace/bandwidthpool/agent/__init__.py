"""The node agent, `kubepace agent`, which limits each pod to the rate that its pool has ordered.

Start with `main`. The agent also sends the packets of `wake_on_lan` for PowerPools.
"""
