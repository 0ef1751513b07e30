"""API versions that a member lacks, served from the ones it has.

`translator` is the way in. It asks the `catalog` what the member serves, and hands a request that
needs translating to `reads`, `writes` or `deletes`, or to `listings` if it is for discovery.
`subrequests` is how those talk to the member. The rest is pure: start at `translation` and `kinds`.
"""

from gateway.kube.translate.translator import Translator

__all__ = ["Translator"]
