"""Observes the workers of BandwidthPools, and applies their rates."""
