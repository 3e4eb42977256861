"""The pure decisions that turn annotations into a DeadlineJob. Start with `decide`."""
