"""The pure decisions of a LoadScaler.

Start with `decide`, which says whether the count may be changed and writes the status. It asks
`replica_calculator` for the count, which rests on `utilization` and `streaks`.
"""
