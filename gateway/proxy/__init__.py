"""A request inside the gateway: its route, its identity, and the exchange with the cluster."""
