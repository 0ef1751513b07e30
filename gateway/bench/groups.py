"""Key exchange groups: their names, and which ones a handshake offered and chose.

Python's ssl module does not tell, so we read it from the hellos, which travel in the clear.
"""

import re
import struct
from collections.abc import Iterator

from gateway.text import nearest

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
_SPELLINGS = {name.lower(): name for name in GROUPS} | {
    spelling: f"P-{bits}"
    for bits in (256, 384, 521)
    for spelling in (f"p{bits}", f"curvep{bits}", f"secp{bits}r1")
}
_SPELLINGS["prime256v1"] = "P-256"

_HANDSHAKE_RECORD, _CHANGE_CIPHER_SPEC = 22, 20
_CLIENT_HELLO, _SERVER_HELLO, _SERVER_KEY_EXCHANGE = 1, 2, 12
_SUPPORTED_GROUPS, _KEY_SHARE = 10, 51
_NAMED_CURVE = b"\x03"


def parse_groups(spelling: str) -> tuple[str, ...]:
    names = [name for name in re.split(r"[,:\s]+", spelling) if name]
    for name in names:
        if name.lower() not in _SPELLINGS:
            guess = nearest(name, GROUPS)
            fix = f"did you mean {guess}?" if guess else f"use {', '.join(GROUPS)}"
            raise ValueError(f"{name!r} is not a key exchange group: {fix}")
    return tuple(dict.fromkeys(_SPELLINGS[name.lower()] for name in names))


def is_post_quantum(group: str) -> bool:
    return "MLKEM" in group


def offered_groups(sent: bytes) -> list[str]:
    """The groups that the ClientHello in `sent` lists."""
    for kind, body in _messages(sent):
        if kind == _CLIENT_HELLO:
            _, rest = _vector(body[34:], 1)  # after version and random: the session id
            _, rest = _vector(rest, 2)  # suites
            _, rest = _vector(rest, 1)  # compression methods
            listed = _extensions(rest).get(_SUPPORTED_GROUPS, b"")[2:]
            return [_name(code) for (code,) in struct.iter_unpack("!H", listed)]
    return []


def chosen_group(received: bytes) -> str | None:
    """The group of a full handshake that succeeded; None if its suite has no named group."""
    for kind, body in _messages(received):
        if kind == _SERVER_HELLO:  # or a HelloRetryRequest, which names the same group
            _, rest = _vector(body[34:], 1)
            if share := _extensions(rest[3:]).get(_KEY_SHARE):  # after suite and compression
                return _name(int.from_bytes(share[:2]))
        elif kind == _SERVER_KEY_EXCHANGE and body.startswith(_NAMED_CURVE):
            return _NAMES.get(int.from_bytes(body[1:3]))
    return None


def _name(code: int) -> str:
    return _NAMES.get(code, f"group {code:#06x}")


def _messages(records: bytes) -> Iterator[tuple[int, bytes]]:
    """The handshake messages before encryption starts. One may span several records."""
    clear = b""
    while records and records[0] != _CHANGE_CIPHER_SPEC:
        kind = records[0]
        fragment, records = _vector(records[3:], 2)
        if kind == _HANDSHAKE_RECORD:
            clear += fragment
    while clear:
        kind = clear[0]
        body, clear = _vector(clear[1:], 3)
        yield kind, body


def _extensions(data: bytes) -> dict[int, bytes]:
    found = {}
    data, _ = _vector(data, 2)
    while data:
        kind = int.from_bytes(data[:2])
        found[kind], data = _vector(data[2:], 2)
    return found


def _vector(data: bytes, width: int) -> tuple[bytes, bytes]:
    """Split off a field that starts with its length in `width` bytes (RFC 8446, 3.4)."""
    end = width + int.from_bytes(data[:width])
    return data[width:end], data[end:]
