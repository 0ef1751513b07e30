"""`skewgate demo`: an old member, and a gateway in front of it."""
