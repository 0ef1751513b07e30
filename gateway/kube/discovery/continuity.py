"""Whether a member's API server is still the one that gave an earlier answer.

What kube-apiserver serves by itself is fixed when it starts. Every restart ends its connections,
and an upgrade also changes its /version. While neither has happened, those documents still hold.
"""

import math
import re
import time
from collections.abc import Callable

from gateway.kube.discovery.bodies import DocumentBody

# An HTTP proxy before the member keeps our connections open while the member restarts.
MAX_AGE_SECONDS = 1800

_BUILT_IN_GROUPS = frozenset({"", "apps", "autoscaling", "batch", "extensions", "policy"}) | {
    f"{name}.k8s.io"
    for name in (
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "auditregistration",
        "authentication",
        "authorization",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "internal.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "settings",
        "storage",
    )
}
_has_singular_name = re.compile(rb'"singularName":\s*+"[^"]').search


def is_built_in(group: str, resource_list: DocumentBody) -> bool:
    """A CRD may use a built-in group's name. Its resources have singular names, which built-in ones
    lack until 1.27, and from that release a member has aggregated discovery of its own.
    """
    return group in _BUILT_IN_GROUPS and not _has_singular_name(bytes(resource_list))


class Continuity:
    def __init__(self, interrupted_at: Callable[[], float]) -> None:
        """`interrupted_at` gives the last time at which the member may have restarted."""
        self.checked_at = -math.inf  # when /version was last requested with success
        self._interrupted_at = interrupted_at
        self._version = b""
        self._version_since = math.inf

    def note_version(self, version: DocumentBody, requested_at: float) -> None:
        if version.sha256 != self._version:
            self._version, self._version_since = version.sha256, time.monotonic()
        self.checked_at = max(self.checked_at, requested_at)

    @property
    def since(self) -> float:
        """What was requested from then on came from the server that answered at `checked_at`."""
        oldest = time.monotonic() - MAX_AGE_SECONDS
        return max(self._version_since, self._interrupted_at(), oldest)
