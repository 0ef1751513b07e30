"""The way to one endpoint, on trio: over TCP, or through an http, https or socks5 proxy."""

import base64
import contextlib
import functools
import os
import socket
import ssl
from collections.abc import AsyncIterator
from dataclasses import dataclass

import httptools
import python_socks
import trio
from python_socks.async_.trio import Proxy as SocksProxy

from gateway.config.plan import ClusterPlan
from gateway.config.schema import MemberTls
from gateway.config.spellings import Proxy, Server
from gateway.text import join_address
from gateway.tls.explain import reason_of
from gateway.tls.policy import client_context

MAX_PROXY_ANSWER_BYTES = 64 * 1024


class Unreachable(Exception):
    """No byte can be sent to the endpoint. The message says why."""


@dataclass
class Route:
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
        mend = "check the proxy's URL" if proxy else "check the address"
        try:
            with trio.fail_after(self.timeout):
                if proxy is None:
                    return await trio.open_tcp_stream(first.host, first.port)
                return await (self._socks if proxy.scheme == "socks5" else self._tunnel)(proxy)
        except (trio.TooSlowError, python_socks.ProxyTimeoutError):
            what = f"{first} did not take the connection in {self.timeout:g}s"
            raise Unreachable(f"{what}; {mend}, or raise --timeout") from None
        except socket.gaierror as error:
            raise Unreachable(f"cannot resolve {first.host}: {error.strerror}; {mend}") from None
        except OSError as error:
            raise Unreachable(f"cannot connect to {first}: {_why(error)}; {mend}") from None
        except (python_socks.ProxyError, EOFError) as error:
            what = f"the proxy {first} did not lead to {self.server}: {error}"
            raise Unreachable(f"{what}; {mend}") from None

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
            await stream.send_all(self._connect_request(proxy))
            status = await _read_status(stream)
            if status // 100 != 2:
                raise ConnectionError(f"answered {status}")
        except BaseException as error:
            await trio.aclose_forcefully(stream)
            if isinstance(cause := error.__cause__, ssl.SSLError):
                why = getattr(cause, "verify_message", None) or f"it answered {reason_of(cause)}"
                mend = "check proxyURL and proxyCAFile"
                raise Unreachable(f"TLS with the proxy {proxy} failed: {why}; {mend}") from None
            if isinstance(error, ConnectionError | trio.BrokenResourceError):
                did = error if isinstance(error, ConnectionError) else "closed the connection"
                what = f"the proxy {proxy} {did} when asked for {self.server.authority}"
                raise Unreachable(f"{what}; check proxyURL and proxyHeaders") from None
            raise
        return stream

    @functools.cached_property
    def _proxy_context(self) -> ssl.SSLContext:
        plan = self.plan
        context = client_context(MemberTls().policy, plan.proxy_trust)
        if plan.trust and not plan.proxy_trust:  # which is what client-go would trust
            context.load_verify_locations(cadata=plan.trust.decode())
        return context

    def _connect_request(self, proxy: Proxy) -> bytes:
        authority = join_address(self.server.host, self.server.port)
        headers = {"Host": authority, **self.plan.settings.proxy_headers}
        if proxy.user:
            secret = base64.b64encode(f"{proxy.user}:{proxy.password}".encode()).decode()
            headers["Proxy-Authorization"] = f"Basic {secret}"
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"CONNECT {authority} HTTP/1.1\r\n{lines}\r\n".encode()


async def _read_status(stream: trio.abc.Stream) -> int:
    head = b""
    while b"\r\n\r\n" not in head and len(head) < MAX_PROXY_ANSWER_BYTES:
        if not (more := await stream.receive_some()):
            raise ConnectionError("closed the connection")
        head += more
    parser = httptools.HttpResponseParser(None)
    try:
        parser.feed_data(head)
    except (httptools.HttpParserError, httptools.HttpParserUpgrade):
        raise ConnectionError("did not answer in HTTP") from None
    return parser.get_status_code()


def _why(error: BaseException) -> str:
    """trio wraps the error of each address that it tried."""
    if isinstance(error, BaseExceptionGroup):
        return _why(error.exceptions[0])
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return _why(error.__cause__) if error.__cause__ else "no address answers"
