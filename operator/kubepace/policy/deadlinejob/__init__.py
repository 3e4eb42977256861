"""What to do about a DeadlineJob, whatever runs it."""
