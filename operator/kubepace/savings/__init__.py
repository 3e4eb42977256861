"""The writer of SavingsReports, which keep daily totals after the jobs and pools have gone.

`runs` counts each DeadlineJob that ends, `sampler` counts the pools and the nodes, and `store` has
the reads and writes. What goes into a report is decided in `policy`.
"""
