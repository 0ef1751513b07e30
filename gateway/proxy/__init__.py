"""The callers' side: listeners, routing, identity and the exchange."""
