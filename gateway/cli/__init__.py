"""The skewgate command."""
