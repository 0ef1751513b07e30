"""Settings loaded from their source, and joined with the contents of the files they name."""
