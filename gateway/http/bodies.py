"""What code that reads or rewrites a body has in common."""

from typing import Protocol


class Malformed(ValueError):
    """A body that cannot be read. Who is at fault depends on who sent it."""


class Rewriter(Protocol):
    def feed(self, data: bytes) -> bytes:
        """Take more input and return the output that it completes."""

    def close(self) -> bytes:
        """Return the rest. Raises Malformed if the input stopped halfway."""
