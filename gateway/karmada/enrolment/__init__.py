"""Putting the gateway in a member's path, keeping it there, and taking it out."""
