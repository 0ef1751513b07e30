"""Settings: their schema, their spellings, and the files they come from."""
