"""Admission: the mutating webhook that puts the planner's gate on the pods that will be paced.

Start with `server`, which every replica runs. It observes through `observer`, and `policy` decides.
`registration` keeps the certificate in its Secret and in the webhook's configuration.
"""
