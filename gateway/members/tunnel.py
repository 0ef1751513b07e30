"""Asking an http or https proxy for a tunnel, without the I/O."""

import base64
import ssl

import httptools

from gateway.config.schema import MemberTls
from gateway.config.values import Proxy, Server
from gateway.plan.model import ClusterPlan
from gateway.text import join_address
from gateway.tls.policy import client_context

MAX_ANSWER_BYTES = 64 * 1024


def proxy_context(plan: ClusterPlan) -> ssl.SSLContext:
    context = client_context(MemberTls().policy, plan.proxy_trust)
    if plan.trust and not plan.proxy_trust:  # client-go verifies the proxy with the member's CAs
        context.load_verify_locations(cadata=plan.trust.decode())
    return context


def connect_request(server: Server, proxy: Proxy, extra_headers: dict[str, str]) -> bytes:
    authority = join_address(server.host, server.port)
    headers = {"Host": authority, **extra_headers}
    if proxy.user:
        secret = base64.b64encode(f"{proxy.user}:{proxy.password}".encode()).decode()
        headers["Proxy-Authorization"] = f"Basic {secret}"
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"CONNECT {authority} HTTP/1.1\r\n{lines}\r\n".encode()


def is_open(answer: bytes) -> bool:
    """False until the whole head has come. Raises ConnectionError with what the proxy did."""
    if b"\r\n\r\n" not in answer and len(answer) < MAX_ANSWER_BYTES:
        return False
    parser = httptools.HttpResponseParser(None)
    try:
        parser.feed_data(answer)
    except (httptools.HttpParserError, httptools.HttpParserUpgrade):
        raise ConnectionError("did not answer in HTTP") from None
    if parser.get_status_code() // 100 != 2:
        raise ConnectionError(f"answered {parser.get_status_code()}")
    return True
