"""API versions that a member lacks, served from the ones it has.

Start at `translator`. It hands a request that needs translating to `reads`, `writes` or `deletes`,
or to `listings` if it is for discovery. The conversions are pure: see `translation` and `kinds`.
"""
