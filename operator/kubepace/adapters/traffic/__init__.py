"""Reads how much each worker sends and receives."""
