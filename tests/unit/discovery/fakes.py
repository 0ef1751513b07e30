"""A member and a caller in memory."""

import asyncio
import json

from gateway.http.failures import Failure
from gateway.http.messages import Request, Response, header

AGGREGATED = "application/json;g=apidiscovery.k8s.io;v={};as=APIGroupDiscoveryList"
V2, V2BETA1 = AGGREGATED.format("v2"), AGGREGATED.format("v2beta1")
KUBECTL_ACCEPT = f"{V2},{V2BETA1},application/json"
HANG = object()
DOWN = Failure("connection refused", 503, cause="connect", unprocessed=True)


async def settle():
    """Lets everything run that can run without the clock moving."""
    for _ in range(200):
        await asyncio.sleep(0)


def encode(headers):
    return [(name.replace("_", "-").encode(), value.encode()) for name, value in headers.items()]


def ok(body, status=200, **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Response(status, encode({"Content_Type": "application/json", **headers}), body)


def error(status, **headers):
    return ok({"kind": "Status", "code": status}, status, **headers)


def group_list(*names):
    groups = [{"name": name, "versions": [{"version": "v1"}]} for name in names]
    return ok({"kind": "APIGroupList", "groups": groups})


def resource_list(*names):
    return ok({"resources": [{"name": name, "kind": "Thing", "verbs": ["get"]} for name in names]})


class Exchange:
    """A request as the member holds it."""

    def __init__(self, request, reply):
        self.request = request
        self.reply = reply
        self.aborted = False

    def header(self, name):
        return header(self.request.headers, name.encode())

    def abort(self, failure):
        self.aborted = True

    def pause(self): ...
    def resume(self): ...


class Member:
    """`answers` maps a path to a Response, a Failure, HANG, or a function of the Exchange."""

    def __init__(self):
        self.tokens = {b"Bearer alice", b"Bearer bob"}
        self.answers = {}
        self.everything = None  # one answer for all requests, whoever makes them
        self.seen = []
        self.interrupted_at = 0  # when it last closed a connection

    @property
    def paths(self):
        return [each.request.target.partition(b"?")[0].decode() for each in self.seen]

    def __call__(self, request, reply):
        exchange = Exchange(request, reply)
        self.seen.append(exchange)
        answer = self.everything or self._answer(exchange)
        if isinstance(answer, Failure):
            reply.abort(answer)
        elif answer is not HANG:
            headers = [(b"Audit-Id", b"%d" % len(self.seen)), *answer.headers]
            reply.start(Response(answer.status, headers, answer.body, answer.complete))
            if answer.complete and not isinstance(reply, Call):
                exchange.reply = None  # as a connection lets go of it, and so of its document
        return exchange

    def _answer(self, exchange):
        if exchange.header("authorization") not in self.tokens:
            return error(401)
        answer = self.answers.get(self.paths[-1], error(404))
        answer = answer(exchange) if callable(answer) else answer
        etag = isinstance(answer, Response) and header(answer.headers, b"etag")
        if etag and etag == exchange.header("if-none-match"):
            return Response(304, [(b"ETag", etag)])
        return answer


class Call:
    """A request as the caller holds it. Awaiting it lets the gateway work."""

    def __init__(self, handler, target, token="alice", *, method="GET", extra=(), **headers):
        fields = {
            key: headers.pop(key) for key in ("privileged", "upgrade", "account") if key in headers
        }
        if token:
            headers["Authorization"] = f"Bearer {token}"
        self.request = Request(
            method.encode(), target.encode(), [*encode(headers), *extra], **fields
        )
        self.response = self.failure = None
        self.body = b""
        self.done = False
        self.pause_at_start = False
        self.stream = handler(self.request, self)

    def __await__(self):
        yield from settle().__await__()
        return self

    @property
    def outcome(self):
        return self.response.status, self.response.cache

    def header(self, name):
        return header(self.response.headers, name.encode())

    def json(self):
        return json.loads(self.body)

    def start(self, response):
        self.response, self.body, self.done = response, response.body, response.complete
        if self.pause_at_start:
            self.stream.pause()

    def write(self, data):
        self.body += data

    def finish(self, data=b"", trailers=None):
        self.body += data
        self.done = True

    def abort(self, failure):
        self.failure = failure
