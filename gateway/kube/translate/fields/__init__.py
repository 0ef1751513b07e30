"""What becomes of a field that a member would drop or refuse. All of this package is pure.

The tables are `rules` and `gates`. `places` finds the fields of an object that a member lacks, and
`review` applies the rules to them. `stand_ins` says a field in an older way, and `notes` records
that it did, so that a later change to the field changes its stand-in too.
"""
