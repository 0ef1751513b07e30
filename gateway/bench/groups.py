"""Key exchange groups: their names, and which ones a handshake offered and chose.

Python's ssl module does not tell, so we read it from the hellos, which travel in the clear.
"""

import re

from gateway.text import nearest
from gateway.tls.hello import parse_hello, parse_reply

GROUPS = {
    "X25519MLKEM768": 0x11EC,
    "SecP256r1MLKEM768": 0x11EB,
    "SecP384r1MLKEM1024": 0x11ED,
    "X25519": 29,
    "X448": 30,
    "P-256": 23,
    "P-384": 24,
    "P-521": 25,
}
_NAMES = {code: name for name, code in GROUPS.items()}
_ALIASES = {name.lower(): name for name in GROUPS} | {
    alias: f"P-{bits}"
    for bits in (256, 384, 521)
    for alias in (f"p{bits}", f"curvep{bits}", f"secp{bits}r1")
}
_ALIASES["prime256v1"] = "P-256"


def parse_groups(text: str) -> tuple[str, ...]:
    names = [name for name in re.split(r"[,:\s]+", text) if name]
    for name in names:
        if name.lower() not in _ALIASES:
            guess = nearest(name, GROUPS)
            fix = f"did you mean {guess}?" if guess else f"use {', '.join(GROUPS)}"
            raise ValueError(f"{name!r} is not a key exchange group: {fix}")
    return tuple(dict.fromkeys(_ALIASES[name.lower()] for name in names))


def is_post_quantum(group: str) -> bool:
    return "MLKEM" in group


def offered_groups(sent: bytes) -> list[str]:
    """The groups that the ClientHello in `sent` lists."""
    hello = parse_hello(sent)
    return [_name(number) for number in hello.groups] if hello else []


def chosen_group(received: bytes) -> str | None:
    """The group of a full handshake that succeeded; None if its suite has no named group."""
    number = parse_reply(received).group
    return None if number is None else _name(number)


def _name(number: int) -> str:
    return _NAMES.get(number, f"group {number:#06x}")
