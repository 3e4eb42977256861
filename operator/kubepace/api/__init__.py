"""The custom resources: the one source of the CRDs and the field reference."""
