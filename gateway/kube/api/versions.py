"""A member's Kubernetes release, as its /version gives it."""

import re
from typing import NamedTuple

import orjson

MAX_VERSION_BYTES = 64 * 1024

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
    """From the body of /version. None if it is not that of Kubernetes."""
    try:
        return parse_release(orjson.loads(body)["gitVersion"])
    except (ValueError, KeyError, TypeError):
        return None
