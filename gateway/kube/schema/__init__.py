"""Which fields a kind has, their types, and how their lists merge."""
