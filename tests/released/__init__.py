"""What release 0.1.0 offered and stored, as that release itself produced it."""
