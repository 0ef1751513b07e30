"""Request heads that an API server takes and our parser refuses.

These are a raw UTF-8 target, a method that the parser does not know, and a Content-Length that is
repeated with the same value. Such a head is parsed again with a placeholder for its method and
target, and one Content-Length. So the parser still checks every header, and decides the framing.
"""

import re
from typing import NamedTuple

from gateway.http.connection import TARGET, TOKEN

END_OF_HEAD = b"\r\n\r\n"

_REQUEST_LINE = re.compile(rb"(%s) (%s) (HTTP/1\.[01])\r\n" % (TOKEN.pattern, TARGET.pattern))
_UNFINISHED_LINE = re.compile(rb"%s(?: [ -~\x80-\xff]*\r?)?" % TOKEN.pattern)
_COMPLAINTS = re.compile("method|url|Duplicate Content-Length")


class Rewritten(NamedTuple):
    method: bytes
    target: bytes
    data: bytes  # for the parser


def is_about_one(error: Exception) -> bool:
    """Whether the parser's error may be about such a head."""
    return bool(_COMPLAINTS.search(str(error)))


def is_unfinished(data: bytes) -> bool:
    if _REQUEST_LINE.match(data):
        return END_OF_HEAD not in data and b"\n\n" not in data
    return bool(_UNFINISHED_LINE.fullmatch(data))


def rewrite(data: bytes) -> Rewritten | None:
    """`data` holds a whole head, and perhaps more. None if it is no request's."""
    line = _REQUEST_LINE.match(data)
    if line is None or line[1] == b"CONNECT" or END_OF_HEAD not in data:
        return None
    head, _, rest = data.partition(END_OF_HEAD)
    lines, lengths = [b"POST / " + line[3]], set()
    for field in head.split(b"\r\n")[1:]:
        name, _, value = field.partition(b":")
        if name.lower() == b"content-length":
            if value.strip(b" \t") in lengths:
                continue
            lengths.add(value.strip(b" \t"))
        lines.append(field)
    return Rewritten(line[1], line[2], b"\r\n".join(lines) + END_OF_HEAD + rest)
