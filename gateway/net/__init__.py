"""Sockets, deadlines, threads and the memory budget: what lies below every protocol."""
