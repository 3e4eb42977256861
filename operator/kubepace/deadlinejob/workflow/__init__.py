"""Workflows: the DeadlineJobs of one run share its deadline, through a WorkflowHistory.

Start with `controller`. In `policy`, `runs` records the steps, `forecast` judges a run, `learning`
finds the time that follows each step, and `step` gives one DeadlineJob its share of the run's time.
"""
