"""A client of Monasca, OpenStack's metrics service. Start with `client`."""
