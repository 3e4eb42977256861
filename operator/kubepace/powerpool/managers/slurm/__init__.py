"""Slurm as a resource manager. `manager` runs its commands, and `replies` reads what they print."""
