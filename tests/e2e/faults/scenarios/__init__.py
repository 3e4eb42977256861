"""Each scenario is given a stage, causes a fault, and judges what became of the jobs."""
