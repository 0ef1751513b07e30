"""Writes in versions that a member does serve, checked against the fields that it keeps.

Start at `checker`. It has `validation` read the body, and `checked_write` apply the rules in
`fields`. `apply`, `emulated_apply` and `deleted_service` work around faults of old members.
"""
