"""One module per command. Each has a register(app) and imports its heavy parts when run."""
