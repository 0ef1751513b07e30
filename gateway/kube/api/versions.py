"""A member's Kubernetes release, as its /version gives it."""

import re
from typing import NamedTuple

import orjson

from gateway.kube.codec.documents import as_object, load

MAX_VERSION_BYTES = 64 * 1024
TRUE_VERSION_KEY = "memberGitVersion"  # in a /version that a gateway has changed

_GIT_VERSION = re.compile(r"v?([1-9][0-9]{0,3})\.([0-9]{1,4})(?![0-9])[\w.+-]{0,100}", re.ASCII)


class Release(NamedTuple):
    """It compares with a pair, as in `release >= (1, 19)`."""

    major: int
    minor: int
    git_version: str


def parse_release(git_version: str) -> Release | None:
    """From text such as v1.16.4-eks.1. None if it is not a version."""
    match = _GIT_VERSION.fullmatch(git_version)
    return Release(int(match[1]), int(match[2]), git_version) if match else None


def read_release(body: bytes) -> Release | None:
    """From the body of /version. It is the true one, also behind a gateway with `reportVersion`.

    A server run with `--emulated-version` has the APIs and feature gates of that older release, so
    `minor` is that one's. None if the body is not that of Kubernetes.
    """
    try:
        version = as_object(load(body))
        if true_version := version.get(TRUE_VERSION_KEY):
            return parse_release(true_version)
        release = parse_release(version["gitVersion"])
    except (ValueError, KeyError, TypeError):
        return None
    emulated = parse_release(f"{version.get('emulationMajor')}.{version.get('emulationMinor')}")
    return release._replace(minor=emulated.minor) if release and emulated else release


def reporting(body: bytes, git_version: str) -> bytes:
    """The body of /version, changed to name another release. `read_release` sees through it."""
    version = as_object(load(body))
    version.setdefault(TRUE_VERSION_KEY, version.get("gitVersion"))
    major, minor, _ = git_version.removeprefix("v").split(".", 2)
    version.update(major=major, minor=minor, gitVersion=git_version)
    if "emulationMinor" in version:
        version.update(emulationMajor=major, emulationMinor=minor)
    return orjson.dumps(version, option=orjson.OPT_INDENT_2)
