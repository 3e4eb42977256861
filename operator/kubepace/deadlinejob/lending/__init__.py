"""Lending: loans of CPU between the paced jobs of one namespace on a full node.

Start with `policy/lend.py`, which `decide` calls once. The controller keeps the claims in a
`ClaimIndex`. Outside this package, only `Loan` in the status, its check in `policy/resize.py`, and
`RunPlan.why_node_full` belong to lending.
"""
