"""`kubepace demo`: one batch of Jobs, run as submitted and with kubepace. Start with `run`.

`batch` has the Jobs, `measure` takes the figures from their pods, `verdict` says whether they bear
out the claim, and `view` draws them.
"""
