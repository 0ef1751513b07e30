"""A small API server that stops at TLS 1.2, and knows only a few old fields of a Pod.

It has discovery, three pods and a watch on them. It answers a create, and stores nothing.
"""

import asyncio
import contextlib
import itertools
import secrets
import socket
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from gateway.kube.api.request_info import is_set
from gateway.kube.api.status import status_response
from gateway.tls.certificates import KeyPair, timestamp
from gateway.tls.policy import Policy, server_context
from gateway.tls.suites import default_suites
from gateway.tls.versions import Version

EVENT_SECONDS = 2

_POLICY = Policy(Version.TLS1_2, Version.TLS1_2, default_suites(Version.TLS1_2), 2)
_PODS = {
    "name": "pods",
    "singularName": "pod",
    "shortNames": ["po"],
    "kind": "Pod",
    "namespaced": True,
    "verbs": ["create", "get", "list", "watch"],
}
_TEXT = {"type": "string"}


def _object(**properties: object) -> dict[str, object]:
    return {"type": "object", "properties": properties}


_CONTAINERS = {"type": "array", "items": _object(name=_TEXT, image=_TEXT)}
_POD_SCHEMA = _object(
    apiVersion=_TEXT,
    kind=_TEXT,
    metadata=_object(name=_TEXT, annotations={"type": "object", "additionalProperties": _TEXT}),
    spec=_object(
        containers=_CONTAINERS,
        initContainers=_CONTAINERS,
        securityContext=_object(runAsNonRoot={"type": "boolean"}),
    ),
) | {"x-kubernetes-group-version-kind": [{"group": "", "version": "v1", "kind": "Pod"}]}
_DOCUMENTS = {
    "/openapi/v2": {"swagger": "2.0", "definitions": {"io.k8s.api.core.v1.Pod": _POD_SCHEMA}},
    "/version": {"major": "1", "minor": "16", "gitVersion": "v1.16.0-skewgate-demo"},
    "/api": {"kind": "APIVersions", "versions": ["v1"]},
    "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": []},
    "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [_PODS]},
}


def _refusal(code: int, message: str) -> web.Response:
    body = status_response(code, message).body
    return web.Response(status=code, body=body, content_type="application/json")


class DemoMember:
    def __init__(self) -> None:
        self.token = secrets.token_hex(8)
        self._created = timestamp(datetime.now(UTC))
        self._revisions = itertools.count(1)

    @contextlib.asynccontextmanager
    async def serving(self, sock: socket.socket, identity: KeyPair) -> AsyncIterator[None]:
        app = web.Application(middlewares=[self._authenticate])
        app.router.add_get("/api/v1/pods", self._pods)
        app.router.add_get("/api/v1/namespaces/{namespace}/pods", self._pods)
        app.router.add_get("/api/v1/namespaces/{namespace}/pods/{name}", self._pod)
        app.router.add_post("/api/v1/namespaces/{namespace}/pods", self._create)
        app.router.add_get("/{path:.*}", self._document)
        runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True
        )
        await runner.setup()
        try:
            await web.SockSite(runner, sock, ssl_context=server_context(_POLICY, identity)).start()
            yield
        finally:
            await runner.cleanup()

    @web.middleware
    async def _authenticate(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.headers.get("Authorization", "").partition(" ")[2] != self.token:
            return _refusal(401, "Unauthorized")
        return await handler(request)

    async def _document(self, request: web.Request) -> web.Response:
        if document := _DOCUMENTS.get(request.path.rstrip("/")):
            return web.json_response(document)
        return _refusal(404, "the demo member has only pods")

    def _selected(self, request: web.Request) -> list[dict[str, Any]]:
        by_field = request.query.get("fieldSelector", "").partition("metadata.name=")[2]
        wanted = request.match_info.get("name", by_field)
        in_default = request.match_info.get("namespace", "default") == "default"
        return [
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {
                    "name": name,
                    "namespace": "default",
                    "creationTimestamp": self._created,
                    "resourceVersion": str(next(self._revisions)),
                },
                "spec": {"containers": [{"name": "main", "image": "example"}]},
                "status": {"phase": "Running"},
            }
            for name in ("billing", "ledger", "reports")
            if in_default and wanted in ("", name)
        ]

    async def _create(self, request: web.Request) -> web.Response:
        try:
            return web.json_response(await request.json(), status=201)
        except ValueError:
            return _refusal(400, "the demo member reads only JSON")

    async def _pod(self, request: web.Request) -> web.Response:
        pods = self._selected(request)
        return web.json_response(pods[0]) if pods else _refusal(404, "there is no such pod")

    async def _pods(self, request: web.Request) -> web.StreamResponse:
        if not is_set(dict(request.query), "watch"):
            pods, metadata = (
                self._selected(request),
                {"resourceVersion": str(next(self._revisions))},
            )
            listing = {"apiVersion": "v1", "kind": "PodList", "metadata": metadata, "items": pods}
            return web.json_response(listing)
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        for turn in itertools.count():
            if pods := self._selected(request):
                event = {"type": "MODIFIED", "object": pods[turn % len(pods)]}
                await response.write(orjson.dumps(event) + b"\n")
            await asyncio.sleep(EVENT_SECONDS)
        return response
