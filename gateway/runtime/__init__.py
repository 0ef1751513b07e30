"""The running gateway: plans, reloads, workers and shutdown."""
