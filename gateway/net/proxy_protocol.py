"""The header in which a load balancer gives its caller's address, in versions 1 and 2.

The specification is HAProxy's doc/proxy-protocol.txt.
"""

import re
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

_V1_START = b"PROXY"
_V1_MAX_BYTES = 107
_V1_LINE = re.compile(rb"PROXY (?:UNKNOWN.*|TCP([46]) ([\w.:]+) ([\w.:]+) (\d{1,5}) (\d{1,5}))")

_V2_START = b"\r\n\r\n\0\r\nQUIT\n"
_V2_FIXED_BYTES = 16
_LOCAL, _PROXY = 0x20, 0x21  # the version, and the command
_TCP4, _TCP6 = 0x11, 0x21
_OTHER_TRANSPORTS = (0x00, 0x12, 0x22, 0x31, 0x32)  # unspecified, UDP and Unix sockets


class ProxyHeader(NamedTuple):
    size: int
    source: IPv4Address | IPv6Address | None  # None: the balancer's own, as in a health check


def starts_header(data: bytes) -> bool | None:
    """None while too few bytes have come to tell."""
    if data.startswith((_V1_START, _V2_START)):
        return True
    return None if _V1_START.startswith(data) or _V2_START.startswith(data) else False


def parse_header(data: bytes) -> ProxyHeader | None:
    """None until all of it has come. Raises ValueError, whose text never quotes the data."""
    if data.startswith(_V1_START):
        return _parse_line(data)
    if data.startswith(_V2_START):
        return _parse_binary(data)
    if starts_header(data) is False:
        raise ValueError("is missing")
    return None


def _parse_line(data: bytes) -> ProxyHeader | None:
    line, end, _ = data[:_V1_MAX_BYTES].partition(b"\r\n")
    if not end:
        if len(data) >= _V1_MAX_BYTES:
            raise ValueError(f"does not end within {_V1_MAX_BYTES} bytes")
        return None
    if not (match := _V1_LINE.fullmatch(line)):
        raise ValueError("is malformed")
    family, source, destination, *ports = match.groups()
    if family is None:
        return ProxyHeader(len(line + end), None)
    if max(map(int, ports)) > 65535:
        raise ValueError("has a port over 65535")
    kind = IPv4Address if family == b"4" else IPv6Address
    try:
        kind(destination.decode())
        return ProxyHeader(len(line + end), kind(source.decode()))
    except ValueError:
        raise ValueError("has a malformed address") from None


def _parse_binary(data: bytes) -> ProxyHeader | None:
    if len(data) < _V2_FIXED_BYTES:
        return None
    command, transport, size = data[12], data[13], _V2_FIXED_BYTES + int.from_bytes(data[14:16])
    if command not in (_LOCAL, _PROXY):
        raise ValueError("has an unknown version or command")
    if len(data) < size:
        return None
    if command == _LOCAL or transport in _OTHER_TRANSPORTS:
        return ProxyHeader(size, None)
    if transport not in (_TCP4, _TCP6):
        raise ValueError("has an unknown address family")
    block = data[_V2_FIXED_BYTES:size]  # two addresses, two ports, and extensions that we skip
    kind, width = (IPv4Address, 4) if transport == _TCP4 else (IPv6Address, 16)
    if len(block) < 2 * width + 4:
        raise ValueError("is too short for its addresses")
    return ProxyHeader(size, kind(block[:width]))
