"""The BandwidthPool kind, which holds groups of workers to the cheapest tier for their traffic.

Start with `controller`. It takes a snapshot with `observer` and `traffic`, asks `policy` what to
do, and acts through `actuator`. On each node, `agent` enforces the rates.
"""
