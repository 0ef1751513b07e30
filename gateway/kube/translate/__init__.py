"""API versions and fields that a member lacks, served from the ones it has.

`chain` lists the handlers. For versions, start at `translator`. It asks the `catalog` what the
member serves, and hands a request that needs translating to `reads`, `writes` or `deletes`, or to
`listings` if it is for discovery. The conversions are pure: see `translation` and `kinds`.

For the fields of versions that the member does serve, start at `checker`.
"""

from gateway.kube.translate.translator import Translator

__all__ = ["Translator"]
