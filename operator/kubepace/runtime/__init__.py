"""The running operator: kopf handlers, the cache and the work queue."""
