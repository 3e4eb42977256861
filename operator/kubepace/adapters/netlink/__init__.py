"""A node's devices, routes and traffic control, through netlink."""
