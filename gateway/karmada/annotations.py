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
ENROLMENT = (MODE, ENDPOINT, PROXY_URL)

SETTINGS = {
    "skewgate/tls-min-version": ("tls", "minVersion"),
    "skewgate/tls-max-version": ("tls", "maxVersion"),
    "skewgate/tls-cipher-suites": ("tls", "cipherSuites"),
    "skewgate/tls-security-level": ("tls", "securityLevel"),
    "skewgate/tls-server-name": ("tls", "serverName"),
    "skewgate/tls-allow-common-name": ("tls", "allowCommonName"),
    "skewgate/translate": ("translate", "enabled"),
    "skewgate/translate-lossy": ("translate", "lossy"),
    "skewgate/discovery-ttl": ("discovery", "ttl"),
    "skewgate/discovery-stale-if-error": ("discovery", "staleIfError"),
    "skewgate/http2": ("pool", "http2"),
    "skewgate/connect-timeout": ("timeouts", "connect"),
    "skewgate/request-timeout": ("timeouts", "request"),
}
_BY_KEY: dict[tuple[str | int, ...], str] = {key: name for name, key in SETTINGS.items()}


def read_policy(annotations: Mapping[str, str]) -> tuple[dict[str, Any], list[Problem]]:
    """The annotations as sections of a cluster's entry, and those that are unknown."""
    sections: dict[str, Any] = {}
    problems = []
    for name, value in annotations.items():
        if name in SETTINGS:
            section, key = SETTINGS[name]
            sections.setdefault(section, {})[key] = value.strip()
        elif name not in ENROLMENT:
            # An error, as a misspelt tls-min-version would otherwise be a silent downgrade.
            guess = nearest(name, SETTINGS, cutoff=0)
            problems.append(Problem((name,), f"unknown annotation; the nearest is {guess}"))
    return sections, problems


def name_of(problem: Problem) -> str | None:
    """The annotation that sets the key with this problem, if one can."""
    return _BY_KEY.get(problem.key[:2])
