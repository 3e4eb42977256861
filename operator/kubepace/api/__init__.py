"""The models of the custom resources and of the configuration, with one module for each kind.

They are the one source of the CRDs and the field reference: a field's docstring is its description.
"""
