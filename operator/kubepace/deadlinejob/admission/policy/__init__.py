"""The pure decisions of the webhook: which pod is changed and how, and when a certificate is."""
