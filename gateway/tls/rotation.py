"""Replacing the CA in three steps without breaking trust, wherever the CA is kept.

    signing   issues certificates
    next      after the first step: trusted, and not yet signing
    previous  after the second: still trusted, and no longer signing

A step maps the CAs by role to those that follow it, and repeating it changes nothing.
"""

from collections.abc import Callable, Mapping
from typing import Literal, Protocol, get_args

from gateway.errors import UsageError
from gateway.tls.authority import Authority

Role = Literal["signing", "next", "previous"]
ROLES: tuple[Role, ...] = get_args(Role)
Authorities = Mapping[Role, Authority]
RotationStep = Callable[[Authorities], Authorities]


class CaStore(Protocol):
    @property
    def published(self) -> object:
        """Where callers find the certificates to trust, for messages."""

    def authorities(self) -> Authorities: ...

    def rotate(self, step: RotationStep) -> None:
        """Keeps the step's result. If it is cut short, no key is lost and no trust is broken."""


def publish_next(held: Authorities) -> Authorities:
    if "previous" in held:
        raise UsageError(
            "the last rotation is not finished; run `skewgate ca rotate --drop-old` first"
        )
    return held if "next" in held else {"signing": held["signing"], "next": Authority.create()}


def switch(held: Authorities) -> Authorities:
    if "next" in held:
        return {"signing": held["next"], "previous": held["signing"]}
    if "previous" not in held:
        raise UsageError("there is no new CA to switch to; run `skewgate ca rotate` first")
    return held


def drop_previous(held: Authorities) -> Authorities:
    if "next" in held:
        raise UsageError("the old CA still signs; run `skewgate ca rotate --switch` first")
    return {"signing": held["signing"]}
