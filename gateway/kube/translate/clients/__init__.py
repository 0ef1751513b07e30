"""What clients read before they write: OpenAPI and /version, as the gateway makes them true."""
