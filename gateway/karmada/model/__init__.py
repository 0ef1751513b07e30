"""What Karmada's objects say, and what follows from them. No I/O."""
