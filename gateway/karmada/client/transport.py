"""The Kubernetes client library, set up with our SSL context so that no key is written to disk.

Importing it takes about a second, so `Api` does that in a thread and nothing else imports it.
"""

import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from gateway import __version__

MAX_CONNECTIONS = 0  # no limit: each watch holds one


@dataclass(frozen=True, slots=True)
class Destination:
    """All that an open connection depends on. The token is not part of it."""

    server: str
    ssl_context: ssl.SSLContext
    server_name: str | None
    proxy_url: str | None = field(repr=False)
    impersonation: Sequence[tuple[bytes, bytes]]


class Transport:
    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self.users = 0
        self._session_options: dict[str, Any] = {
            # On the session, as the library's own headers cannot repeat a name.
            "headers": [(k.decode(), v.decode()) for k, v in destination.impersonation],
            "cookie_jar": aiohttp.DummyCookieJar(),
            "middlewares": [_ignore_redirects],
            "trust_env": False,  # or ~/.netrc could replace the kubeconfig's credential
        }
        self._websockets: aiohttp.ClientSession | None = None
        configuration = Configuration(
            destination.server,
            tls_server_name=destination.server_name,
            proxy=destination.proxy_url,
            connection_pool_maxsize=MAX_CONNECTIONS,
            client_session_kwargs=self._session_options,
        )
        self._client = ApiClient(configuration)
        self._client.user_agent = f"skewgate/{__version__}"
        self._client.rest_client.ssl_context = destination.ssl_context

    async def send(
        self, method: str, path: str, query: Mapping[str, str], body: Any, token: str, seconds: int
    ) -> aiohttp.ClientResponse:
        headers = {"Accept": "application/json"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        request = await self._client.param_serialize(
            method, path, query_params=dict(query), header_params=headers, body=body
        )
        sent = await self._client.call_api(*request, aiohttp.ClientTimeout(seconds))
        response: aiohttp.ClientResponse = sent.response
        return response

    async def upgrade(
        self, path: str, query: Mapping[str, str], token: str, protocol: str
    ) -> aiohttp.ClientWebSocketResponse:
        """A WebSocket, with the same TLS, proxy and identity as a request."""
        self._websockets = self._websockets or aiohttp.ClientSession(**self._session_options)
        return await self._websockets.ws_connect(
            self.destination.server + path,
            params=query,
            protocols=[protocol],
            headers={"Authorization": f"Bearer {token}"} if token else {},
            ssl=self.destination.ssl_context,
            server_hostname=self.destination.server_name,
            proxy=self.destination.proxy_url,
        )

    async def close(self) -> None:
        if self._websockets:
            await self._websockets.close()
        await self._client.rest_client.close()


async def _ignore_redirects(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """The library would follow one, and take our client certificate and the body with it."""
    response = await send(request)
    if 300 <= response.status < 400:
        response.close()
        raise aiohttp.TooManyRedirects(request.request_info, ())
    return response
