"""The machinery that all kinds share to reconcile their resources.

Start with `controller`, which has the steps of one reconcile, and `manager`, which runs them.
`lease` elects the leader among replicas, and `instances` keeps separate operators apart.
`paced_pods` carries what the kinds exchange.
"""
