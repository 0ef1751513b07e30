"""HTTP/2 on jh2."""
