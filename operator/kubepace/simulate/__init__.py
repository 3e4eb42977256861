"""The simulator behind `kubepace simulate`, which runs the operator's policies on virtual time.

Start with `jobs.simulation` for a trace of jobs, or with `manifest` for a time series that is
replayed against a BandwidthPool (`bandwidth`) or a LoadScaler (`load`). Each returns a `report`.
"""
