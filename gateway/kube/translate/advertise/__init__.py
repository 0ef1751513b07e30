"""What clients read before they write: discovery, OpenAPI and /version, with what we add."""
