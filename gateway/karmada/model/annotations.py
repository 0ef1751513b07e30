"""What a Cluster's annotations may say.

Whoever edits a Cluster is not the gateway's operator, so this is a closed list: no annotation
names a file, a credential, an auth mode, or a host for the gateway to answer for.
"""

from collections.abc import Mapping
from typing import Any

from gateway.config.problems import Problem
from gateway.text import nearest

PREFIX = "skewgate/"

# Enrolment writes these.
MODE = "skewgate/mode"
ENDPOINT = "skewgate/endpoint"  # the member's own, while spec.apiEndpoint is the gateway
PROXY_URL = "skewgate/proxy-url"  # likewise for spec.proxyURL; empty if there was none
ADDED_CAS = "skewgate/added-cas"  # on the Secret: fingerprints of what enrolment appended
CA_ADDED_AT = "skewgate/ca-added-at"  # on the Secret: when it last appended a new one
ENROLMENT = (MODE, ENDPOINT, PROXY_URL)
# These two have a prefix of their own, as release 0.1.0 refuses unknown ones under skewgate/.
ROUTE_URL = "route.skewgate/url"  # the gateway's, for when the spec is reverted
ROUTE_SINCE = "route.skewgate/since"  # components started earlier still use the previous route

ENROLL_LABEL = "skewgate/enroll"  # its value is the mode that `reconcile` keeps the Cluster in

REPAIR = "skewgate/repair"  # whether `reconcile` repairs stale objects, or only reports them
REPAIR_AUTO, REPAIR_MANUAL = "auto", "manual"

SETTINGS = {
    "skewgate/tls-min-version": ("tls", "minVersion"),
    "skewgate/tls-max-version": ("tls", "maxVersion"),
    "skewgate/tls-cipher-suites": ("tls", "cipherSuites"),
    "skewgate/tls-security-level": ("tls", "securityLevel"),
    "skewgate/tls-server-name": ("tls", "serverName"),
    "skewgate/tls-allow-common-name": ("tls", "allowCommonName"),
    "skewgate/translate": ("translate", "enabled"),
    "skewgate/translate-emulate": ("translate", "emulate"),
    "skewgate/translate-lossy": ("translate", "lossy"),
    "skewgate/translate-allow": ("translate", "allow"),
    "skewgate/translate-exclude": ("translate", "exclude"),
    "skewgate/translate-report-version": ("translate", "reportVersion"),
    "skewgate/discovery-ttl": ("discovery", "ttl"),
    "skewgate/discovery-stale-if-error": ("discovery", "staleIfError"),
    "skewgate/http2": ("pool", "http2"),
    "skewgate/connect-timeout": ("timeouts", "connect"),
    "skewgate/request-timeout": ("timeouts", "request"),
}
_LISTS = ("allow", "exclude")
_BY_KEY: dict[tuple[str | int, ...], str] = {key: name for name, key in SETTINGS.items()}


def read_policy(annotations: Mapping[str, str]) -> tuple[dict[str, Any], list[Problem]]:
    """The annotations as sections of a cluster's entry, and those that are unknown or wrong."""
    sections: dict[str, Any] = {}
    problems = []
    for name, value in annotations.items():
        if name in SETTINGS:
            section, key = SETTINGS[name]
            setting = value.replace(",", " ").split() if key in _LISTS else value.strip()
            sections.setdefault(section, {})[key] = setting
        elif name == REPAIR:
            if value.strip() not in (REPAIR_AUTO, REPAIR_MANUAL):
                message = f"give {REPAIR_AUTO} or {REPAIR_MANUAL}; until then nothing is repaired"
                problems.append(Problem((name,), message))
        elif name not in ENROLMENT:
            guess = nearest(name, [*SETTINGS, REPAIR], cutoff=0)
            problems.append(Problem((name,), f"unknown annotation; the nearest is {guess}"))
    return sections, problems


def name_of(problem: Problem) -> str | None:
    """The annotation that sets the key with this problem, if one can."""
    return _BY_KEY.get(problem.key[:2])
