"""Reading an API server's answer, and describing a failure without quoting the request."""

import contextlib
import os
import ssl

import aiohttp
import orjson

from gateway.config.problems import ConfigError
from gateway.errors import CommandError
from gateway.karmada.model.objects import Json
from gateway.text import printable

MAX_BODY_BYTES = 64 * 2**20


class ApiError(CommandError):
    def __init__(self, message: str, status: int = 0, reason: str = "") -> None:
        """`status` is 0 if no answer came. `reason` is the server's own message."""
        super().__init__(printable(message))
        self.status = status
        self.reason = reason


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for data in response.content.iter_any():
        body += data
        if len(body) > MAX_BODY_BYTES:
            raise ApiError(f"{response.url.origin()} sent an answer of over 64 MiB")
    return bytes(body)


def retry_delay(response: aiohttp.ClientResponse) -> int | None:
    """The seconds after which to ask again. As for client-go, only a 429 or a 5xx can say so."""
    if response.status == 429 or response.status >= 500:
        with contextlib.suppress(KeyError, ValueError):
            return max(0, int(response.headers["Retry-After"]))
    return None


def decode(data: bytes) -> Json:
    with contextlib.suppress(orjson.JSONDecodeError):
        if isinstance(value := orjson.loads(data), dict):
            return value
    raise ApiError("the answer is not JSON; check that the kubeconfig leads to an API server")


def status_message(body: bytes) -> str:
    """The message of a Kubernetes Status, or nothing if this is not one."""
    try:
        return printable(str(decode(body).get("message", ""))[:1000])
    except ApiError:
        return ""


def describe_failure(error: Exception) -> str:
    """In our own words: aiohttp's can quote a request, or a part of a Secret."""
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, aiohttp.TooManyRedirects):
        return "it answered with a redirect"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", "")
        return f"its certificate is refused ({why})"
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = error.os_error
        if isinstance(cause, ssl.SSLError):
            return f"TLS failed ({cause.reason})"
        if cause.errno:
            return os.strerror(cause.errno) if cause.errno > 0 else str(cause.strerror)
    return f"the connection failed ({type(error).__name__})"


def explain(error: Exception) -> str:
    """Why an attempt failed, for a loop that goes on whatever the cause was."""
    if isinstance(error, CommandError | ConfigError):
        return str(error)
    return f"Karmada's answer is not understood ({type(error).__name__}); check the kubeconfig"
