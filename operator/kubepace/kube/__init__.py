"""Everything that talks to Kubernetes itself: the API server and the kubelets.

Start with `client`, which makes the calls, and `informer`, which caches what they return.
`kubeconfig`, `auth`, `auth_plugins` and `transport` connect and log in as kubectl does.
"""
