"""The gateway beside nginx, HAProxy and Traefik. docs/performance.md describes the method."""
