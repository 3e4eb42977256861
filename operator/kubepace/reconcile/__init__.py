"""The machinery that all kinds share to reconcile their resources.

Start with `controller`, which has the steps of one reconcile, and `manager`, which runs them.
`paced_pods` and `release_switch` carry what the kinds exchange.
"""
