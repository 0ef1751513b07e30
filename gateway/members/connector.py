"""Connects to one endpoint: straight over TCP, or through an http, https or socks5 proxy."""

import functools
import os
import socket
import ssl
from collections.abc import Callable

import aiohappyeyeballs
import python_socks
from python_socks.async_.asyncio import Proxy as SocksProxy

from gateway.config.values import Proxy, Server
from gateway.http.failures import Cause, Failure
from gateway.members.resolve import Resolver
from gateway.members.tunnel import connect_request, is_open, proxy_context
from gateway.net.sockets import BufferingProtocol, watch_for_silence
from gateway.net.transports import open_socket, start_tls
from gateway.plan.model import ClusterPlan
from gateway.tls.explain import reason_of


def _unreachable(what: str, public: str, setting: str) -> Failure:
    message, public = (f"{each}; check {setting}" for each in (what, public))
    return Failure(message, 503, cause=Cause.UNREACHABLE, unprocessed=True, public=public)


def _proxy_failed(what: str, public: str, setting: str) -> Failure:
    message, public = (f"{each}; check proxyURL and {setting}" for each in (what, public))
    return Failure(message, cause=Cause.PROXY, unprocessed=True, public=public)


class Connector:
    def __init__(self, server: Server, plan: ClusterPlan) -> None:
        self._server = server
        self._plan = plan
        self._proxy = plan.settings.proxy_url
        first = self._proxy or server
        self.resolver = Resolver(first.host, first.port, plan.settings.health.interval / 2)
        # Longer than the dialer's own timeout, whose message is the better one.
        self._tls_timeout = plan.settings.timeouts.connect + 1

    async def open(
        self,
        context: ssl.SSLContext | None = None,
        name: str | None = None,
        connected: Callable[[], None] = lambda: None,
    ) -> BufferingProtocol:
        """A connection to the endpoint, with TLS if there is a `context`.

        Raises Failure if the endpoint is out of reach, and OSError if its handshake fails.
        """
        if self._proxy is None or self._proxy.scheme == "socks5":
            sock = await self._socket()
            connected()
            return await open_socket(sock, context, name, self._tls_timeout)

        tunnel = await self._tunnel(self._proxy)
        connected()
        return await start_tls(tunnel, context, name, self._tls_timeout) if context else tunnel

    async def _socket(self) -> socket.socket:
        target = self._proxy or self._server
        role, setting = ("the proxy", "`proxyURL`") if self._proxy else ("the member", "`server`")
        try:
            sock = await self._connect()
        except socket.gaierror as error:
            what = f"cannot resolve {target.host}: {error.strerror}"
            raise _unreachable(what, f"cannot resolve {role}'s name", setting) from None
        except OSError as error:
            error.__traceback__ = None  # it forms a cycle, which would hold the cluster's plan
            self.resolver.invalidate()
            why = os.strerror(error.errno) if error.errno else "no address answers"
            what, public = (f"cannot connect to {each}: {why}" for each in (target, role))
            raise _unreachable(what, public, setting) from None
        except (python_socks.ProxyError, python_socks.ProxyTimeoutError, EOFError) as error:
            what = f"the proxy {target} did not lead to {self._server}: {error}"
            raise _unreachable(what, "the proxy did not lead to the member", "proxyURL") from None
        watch_for_silence(sock, self._plan.settings.health.silence_timeout)
        return sock

    async def _connect(self) -> socket.socket:
        addresses = await self.resolver.addresses()
        proxy, server = self._proxy, self._server
        if proxy and proxy.scheme == "socks5":
            user, password = proxy.user or None, proxy.password or None
            host = str(addresses[0][4][0])
            socks = SocksProxy(
                python_socks.ProxyType.SOCKS5, host, proxy.port, user, password, True
            )
            return await socks.connect(server.host, server.port)
        return await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=0.25)

    async def _tunnel(self, proxy: Proxy) -> BufferingProtocol:
        context = self._proxy_context if proxy.scheme == "https" else None
        try:
            buffered = await open_socket(
                await self._socket(), context, proxy.host, self._tls_timeout
            )
        except OSError as error:
            why = getattr(error, "verify_message", None) or f"it answered {reason_of(error)}"
            what = f"TLS with the proxy {proxy} failed: {why}"
            raise _proxy_failed(what, "TLS with the proxy failed", "proxyCAFile") from None

        try:
            headers = self._plan.settings.proxy_headers
            buffered.transport.write(connect_request(self._server, proxy, headers))
            while not is_open(buffered.received):
                await buffered.more()
        except BaseException as error:
            buffered.transport.abort()
            if isinstance(error, ConnectionError):
                what = f"the proxy {proxy} {error} when asked for {self._server.authority}"
                public = f"the proxy {error} when asked for the member"
                raise _proxy_failed(what, public, "proxyHeaders") from None
            raise
        buffered.received = b""
        return buffered

    @functools.cached_property
    def _proxy_context(self) -> ssl.SSLContext:
        return proxy_context(self._plan)
