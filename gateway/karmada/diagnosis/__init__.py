"""Finding out what keeps Karmada from using a member, or would after a change. It only reads."""
