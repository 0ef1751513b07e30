"""API versions and fields that a member lacks.

`chain` lists the three handlers, each in a package: `clients`, `checks` and `versions`. `kinds` and
`fields` are their pure tables. The modules here are what the handlers share, such as the `catalog`
of what the member has.
"""
