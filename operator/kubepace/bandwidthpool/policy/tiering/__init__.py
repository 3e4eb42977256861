"""Chooses the bandwidth tier of one group from its workers' loads.

Start with `choose`. It asks `by_work` for a phase of known size under the strategy `Cost`, and
`by_demand` otherwise. `model` has the input and output, and `state` what is kept between choices.
"""
