"""Lending: loans of CPU between the paced jobs of one namespace on a full node.

Start with `policy/lend.py`, which `decide` calls once. The controller keeps the claims in a
`ClaimIndex`. Outside this package, only `Loan` in the status, its check in `policy/resize.py`, and
`RunPlan.why_node_full` belong to lending.

Lending has these limits:

- A lender with `reserve: 0` can still be late, if its work turns out larger or slower than seen.
- Each node decides alone, and the pods of a parallel Job lend and recall one by one. So a Job may
  borrow on one node and still be late on another.
- Only the lender can recall a loan. Another job that falls behind cannot take it from the borrower.
- A pending pod does not borrow, and neither does a job on Chronos or Marathon.
- The raise comes before the shrink, so a ResourceQuota must have room for the loan.
- A deferred raise in another namespace, or a pod that is bound to the node by name, can take the
  room first. The lender then has what it meant to keep, and the borrower gets nothing.
- Only jobs that the same instance of the operator serves can lend to each other.
"""
