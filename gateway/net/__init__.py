"""Sockets, deadlines and rate limits, below every protocol."""
