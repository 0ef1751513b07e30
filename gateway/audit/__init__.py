"""`skewgate audit` and `repair`: what a member's stored objects say, and what they were meant to.

`scan` pages through a member, and has `examine` look at each object against the member's
`abilities`. Its steps are pure: `carried` and `stand_ins` read the gateway's undo records,
`manifests` compares the object with its Work (`works`), `leftovers` finds what else is ours, and
`removals` looks ahead to an upgrade. Each step also edits a copy of the object, so `repair` writes
exactly what the audit has called stale, at the pace of `rollouts`. `report` prints the `results`.
`newer_fields` tells which fields an old member can have lost, and `spool` keeps the Works out of
memory. `fleet` and `run` are where the two commands begin.
"""
