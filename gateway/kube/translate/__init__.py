"""API versions, fields and meanings that a member lacks.

Start at `handler`, which resolves a request to a view and hands it to `write`, `read` or `delete`.
Those do the I/O. `objects` translates, by the tables in `rules` and `kinds`, and is pure.
"""
