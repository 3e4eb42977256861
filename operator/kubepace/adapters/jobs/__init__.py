"""The target for Kubernetes Jobs, whose pods are resized in place."""
