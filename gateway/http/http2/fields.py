"""Header blocks, checked so that no field can break the framing of HTTP/1.1 (RFC 9113, 8.2)."""

from dataclasses import dataclass

from gateway.http.connection import BYTES_PER_HEADER, HOP_BY_HOP
from gateway.http.messages import Headers

_NAME_BYTES = b"!#$%&'*+.^_`|~0123456789abcdefghijklmnopqrstuvwxyz-"
_VALUE_BYTES = bytes([0x09, *range(0x20, 0x7F), *range(0x80, 0x100)])
_SPECIAL = HOP_BY_HOP | {b"host", b"content-length", b"cookie", b""}
_CONNECTION_SPECIFIC = HOP_BY_HOP - {b"te", b"proxy-authenticate", b"proxy-authorization"}


class MalformedFields(Exception):
    pass


@dataclass(slots=True)
class Block:
    pseudo: dict[bytes, bytes]
    headers: Headers
    length: int | None = None
    memory: int = 0  # that the headers take, at most


def read_block(fields: Headers) -> Block:
    block = Block({}, [])
    count = 0
    for name, value in fields:
        if not name.startswith(b":"):
            break
        block.pseudo[name] = value
        count += 1
    if count != len(block.pseudo):
        raise MalformedFields("a pseudo-header is repeated")
    regular = fields[count:]
    if regular:
        names, values = zip(*regular, strict=True)
        all_names, all_values = b"".join(names), b"".join(values)
        if all_names.translate(None, _NAME_BYTES) or all_values.translate(None, _VALUE_BYTES):
            raise MalformedFields("a header has a character that is not allowed")
        block.memory = len(all_names) + len(all_values) + BYTES_PER_HEADER * len(names)
        if _SPECIAL.isdisjoint(names):
            block.headers = regular
        else:
            _read_special(block, regular)
    return block


def _read_special(block: Block, fields: Headers) -> None:
    headers, cookie_at = block.headers, None
    for name, value in fields:
        if name not in _SPECIAL:
            headers.append((name, value))
        elif name == b"content-length":
            if not value.isdigit() or len(value) > 18 or block.length not in (None, int(value)):
                raise MalformedFields("Content-Length is not one number")
            if block.length is None:  # an equal one is dropped (RFC 9110, section 8.6)
                block.length = int(value)
                headers.append((name, value))
        elif name == b"cookie":
            if cookie_at is None:
                cookie_at = len(headers)
                headers.append((name, value))
            else:
                headers[cookie_at] = (name, b"%s; %s" % (headers[cookie_at][1], value))
        elif name in _CONNECTION_SPECIFIC or not name:
            raise MalformedFields("a header is not allowed in HTTP/2")


def read_trailers(fields: Headers) -> Headers:
    block = read_block(fields)
    if block.pseudo or block.length is not None:
        raise MalformedFields("a trailer is not allowed")
    return block.headers
