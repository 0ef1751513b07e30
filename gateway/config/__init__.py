"""Settings: their schema, their values, and the files they come from."""
