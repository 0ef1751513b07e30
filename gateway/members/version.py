"""Asking a server for its Kubernetes version: the request, and its answer read without I/O."""

from collections.abc import Iterable

import httptools

from gateway.config.values import Server
from gateway.http.messages import Header
from gateway.kube.api.versions import read_release

MAX_ANSWER_BYTES = 64 * 1024


def version_request(server: Server, credential: Iterable[Header] = ()) -> bytes:
    head = (
        f"GET {server.path}/version HTTP/1.1\r\nHost: {server.authority}\r\n"
        "User-Agent: skewgate-probe\r\nAccept: application/json\r\nConnection: close\r\n"
    )
    return head.encode() + b"".join(b"%s: %s\r\n" % field for field in credential) + b"\r\n"


class VersionAnswer:
    def __init__(self) -> None:
        self.done = False
        self.status = 0
        self.size = 0
        self._body = b""
        self._parser = httptools.HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        """b"" ends the answer."""
        self.size += len(data)
        if not data or self.size > MAX_ANSWER_BYTES:
            self.done = True
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.done = True

    @property
    def version(self) -> str:
        """Empty if the answer has none."""
        release = read_release(self._body) if self.status == 200 else None
        return release.git_version if release else ""

    @property
    def fault(self) -> str:
        """Why it has none."""
        if self.version:
            return ""
        if self.status == 200:
            return "its /version is not that of Kubernetes"
        return f"its /version answers {self.status}" if self.status else "it gave no HTTP answer"

    # From the parser.

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()

    def on_body(self, data: bytes) -> None:
        self._body += data

    def on_message_complete(self) -> None:
        self.done = self.status >= 200
