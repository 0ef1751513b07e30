"""What the gateway knows about the Kubernetes API."""
