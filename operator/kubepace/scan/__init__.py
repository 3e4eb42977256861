"""The read-only survey behind `kubepace scan`, which ranks recurring jobs by what they would save.

Start with `command`. `cluster` reads the workloads, and `prometheus` or `recorded` their past pods.
`runs` joins the two, `estimate` judges each workload, and `total` replays them together.
`pacing_policy` and `report` write the results.
"""
