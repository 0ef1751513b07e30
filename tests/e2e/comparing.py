"""Helpers for comparing our results with those of a real API server."""


def without_zeros(value):
    """An API server writes some of the zeros that mean the same as absence."""
    if isinstance(value, list):
        return [without_zeros(element) for element in value]
    if isinstance(value, dict):
        return {k: without_zeros(v) for k, v in value.items() if v not in (None, "", 0, [])}
    return value
