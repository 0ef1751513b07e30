"""What releases offered and stored, as those releases themselves produced it."""
