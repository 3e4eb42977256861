"""Simulations and measurements that are not shipped with the package."""
