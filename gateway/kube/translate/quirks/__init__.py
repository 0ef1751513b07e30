"""Faults of old members that are about no one field, and what the gateway does in their place."""
