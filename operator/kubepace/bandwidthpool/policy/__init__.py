"""The pure decisions of a BandwidthPool.

Start with `decide`. It finds each worker's limit (`enforcement`), bills it (`billing`), orders the
tier that `tiering` chooses, and lists the calls that are due (`actions`).
"""
