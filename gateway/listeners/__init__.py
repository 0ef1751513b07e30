"""Accepting callers' connections and their TLS, with a module for each listener mode."""
