"""Knowing where a watch's events end, so that we can close one without cutting an event."""

from gateway.http.messages import Response, header


class Boundaries:
    """Follows a watch's body. For an encoding that we cannot follow, `known` is False."""

    __slots__ = ("_left", "_length", "_prefixed", "between_events", "known")

    def __init__(self, response: Response) -> None:
        content_type = header(response.headers, b"content-type") or b""
        encoded = header(response.headers, b"content-encoding") is not None
        self._prefixed = content_type.startswith(b"application/vnd.kubernetes.protobuf")
        self.known = not encoded and (self._prefixed or b"json" in content_type)
        self.between_events = True
        self._length = b""  # the part of the next length prefix that has arrived
        self._left = 0  # bytes of the current event still to come
        self.advance(response.body)

    def advance(self, data: bytes) -> None:
        if not data:
            return
        if not self._prefixed:
            self.between_events = self.known and data.endswith(b"\n")
            return
        position = 0
        while position + self._left < len(data):
            position += self._left
            part = data[position : position + 4 - len(self._length)]
            position += len(part)
            self._length, self._left = self._length + part, 0
            if len(self._length) == 4:
                self._length, self._left = b"", int.from_bytes(self._length)
        self._left -= len(data) - position
        self.between_events = self.known and not (self._left or self._length)
