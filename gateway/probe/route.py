"""The way to one endpoint, on trio: over TCP, or through an http, https or socks5 proxy."""

import contextlib
import functools
import os
import socket
import ssl
from collections.abc import AsyncIterator
from dataclasses import dataclass

import python_socks
import trio
from python_socks.async_.trio import Proxy as SocksProxy

from gateway.config.values import Proxy, Server
from gateway.members.tunnel import connect_request, is_open, proxy_context
from gateway.plan.model import ClusterPlan
from gateway.tls.explain import reason_of


class Unreachable(Exception):
    """No byte can be sent to the endpoint. The message says why."""


@dataclass
class ProbeRoute:
    server: Server
    plan: ClusterPlan
    timeout: float  # for connecting, and again for each answer

    @property
    def name(self) -> str:
        return self.plan.settings.tls.server_name or self.server.host

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator[trio.abc.Stream]:
        """Raises Unreachable."""
        stream = await self._open()
        try:
            yield stream
        finally:
            await trio.aclose_forcefully(stream)

    async def _open(self) -> trio.abc.Stream:
        proxy = self.plan.settings.proxy_url
        first = proxy or self.server
        fix = "check the proxy's URL" if proxy else "check the address"
        try:
            with trio.fail_after(self.timeout):
                if proxy is None:
                    return await trio.open_tcp_stream(first.host, first.port)
                return await (self._socks if proxy.scheme == "socks5" else self._tunnel)(proxy)
        except (trio.TooSlowError, python_socks.ProxyTimeoutError):
            what = f"{first} did not take the connection in {self.timeout:g}s"
            raise Unreachable(f"{what}; {fix}, or raise --timeout") from None
        except socket.gaierror as error:
            raise Unreachable(f"cannot resolve {first.host}: {error.strerror}; {fix}") from None
        except OSError as error:
            raise Unreachable(f"cannot connect to {first}: {_why(error)}; {fix}") from None
        except (python_socks.ProxyError, EOFError) as error:
            what = f"the proxy {first} did not lead to {self.server}: {error}"
            raise Unreachable(f"{what}; {fix}") from None

    async def _socks(self, proxy: Proxy) -> trio.abc.Stream:
        user, password = proxy.user or None, proxy.password or None
        kind = python_socks.ProxyType.SOCKS5
        socks = SocksProxy(kind, proxy.host, proxy.port, user, password, True)
        return trio.SocketStream(await socks.connect(self.server.host, self.server.port))

    async def _tunnel(self, proxy: Proxy) -> trio.abc.Stream:
        stream: trio.abc.Stream = await trio.open_tcp_stream(proxy.host, proxy.port)
        if proxy.scheme == "https":
            stream = trio.SSLStream(
                stream, self._proxy_context, server_hostname=proxy.host, https_compatible=True
            )
        try:
            headers, answer = self.plan.settings.proxy_headers, b""
            await stream.send_all(connect_request(self.server, proxy, headers))
            while not is_open(answer):
                if not (more := await stream.receive_some()):
                    raise ConnectionError("closed the connection")
                answer += more
        except BaseException as error:
            await trio.aclose_forcefully(stream)
            if isinstance(cause := error.__cause__, ssl.SSLError):
                why = getattr(cause, "verify_message", None) or f"it answered {reason_of(cause)}"
                fix = "check proxyURL and proxyCAFile"
                raise Unreachable(f"TLS with the proxy {proxy} failed: {why}; {fix}") from None
            if isinstance(error, ConnectionError | trio.BrokenResourceError):
                did = error if isinstance(error, ConnectionError) else "closed the connection"
                what = f"the proxy {proxy} {did} when asked for {self.server.authority}"
                raise Unreachable(f"{what}; check proxyURL and proxyHeaders") from None
            raise
        return stream

    @functools.cached_property
    def _proxy_context(self) -> ssl.SSLContext:
        return proxy_context(self.plan)


def _why(error: BaseException) -> str:
    """trio wraps the error of each address that it tried."""
    if isinstance(error, BaseExceptionGroup):
        return _why(error.exceptions[0])
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return _why(error.__cause__) if error.__cause__ else "no address answers"
