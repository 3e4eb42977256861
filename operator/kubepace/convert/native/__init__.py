"""The batch/v1 JobSpec that does what a Chronos job or a Marathon app did."""
