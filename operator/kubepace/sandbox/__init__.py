"""A throwaway real cluster, for the demo and the tests."""
