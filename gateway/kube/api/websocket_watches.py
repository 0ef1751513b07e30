"""A watch over WebSocket, made of a plain one, for events that must be edited on their way."""

import base64
import contextlib
import re
from dataclasses import replace

from gateway.http import websocket
from gateway.http.messages import Request, header, without
from gateway.http.stream import Handler, Reply, Stream
from gateway.kube.api.request_info import request_info
from gateway.kube.api.subrequests import subrequest

# A browser cannot set Authorization on a WebSocket, so it offers its token as a subprotocol.
_TOKEN_PROTOCOL = b"base64url.bearer.authorization.k8s.io."
_FITS_A_HEADER = re.compile(rb"[!-~]+")


def is_one(request: Request) -> bool:
    return websocket.is_handshake(request) and request_info(request).verb == "watch"


def as_plain(request: Request) -> Request:
    """The same caller's request without WebSocket. Any other request stays as it is."""
    if not is_one(request):
        return request
    headers = without(request.headers, *websocket.HANDSHAKE_FIELDS)
    if header(headers, b"authorization") is None and (token := _offered_token(request)):
        headers.append((b"Authorization", b"Bearer " + token))
    return replace(request, headers=headers, upgrade=b"")


def answer(handler: Handler, accept: bytes, request: Request, reply: Reply) -> Stream:
    """`accept` must ask for JSON, in which each event is one line."""
    plain = subrequest(as_plain(request), b"GET", request.target, accept=accept)
    plain.long_lived = True
    offered = websocket.offered_protocols(request)
    protocol = next((each for each in offered if not each.startswith(_TOKEN_PROTOCOL)), b"")
    return websocket.send_lines(handler, plain, protocol, request, reply)


def _offered_token(request: Request) -> bytes | None:
    for each in websocket.offered_protocols(request):
        if each.startswith(_TOKEN_PROTOCOL):
            with contextlib.suppress(ValueError):
                token = base64.urlsafe_b64decode(each.removeprefix(_TOKEN_PROTOCOL) + b"==")
                return token if _FITS_A_HEADER.fullmatch(token) else None
    return None
