"""TLS policy, certificates, and the explanation of failed handshakes."""
