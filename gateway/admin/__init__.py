"""The admin port: health, metrics and status."""
