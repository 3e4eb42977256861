"""The savings that `kubepace savings` and the status page show, summed from SavingsReports.

Start with `totals`, which adds up the reports that `reader` lists for a `window`. `text` and
`export` format the sums.
"""
