"""One HTTP request on a connection of its own, with nothing decoded, retried or followed."""

import http.client
import json
import ssl
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


def client_context(ca_file, *, cert=None, min_version=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(ca_file)
    if cert:
        context.load_cert_chain(cert.cert_file, cert.key_file)
    if min_version:
        context.minimum_version = min_version
    return context


def request(method, url, body=None, *, token=None, headers=None, context=None, timeout=60):
    """A body of bytes or text goes as it is; any other goes as JSON."""
    headers = dict(headers or {})
    if token:
        headers["Authorization"] = f"Bearer {token}"
    if body is not None and not isinstance(body, bytes | str):
        body = json.dumps(body)
        headers.setdefault("Content-Type", "application/json")
    parts = urlsplit(url)
    if parts.scheme == "https":
        connection = http.client.HTTPSConnection(parts.netloc, timeout=timeout, context=context)
    else:
        connection = http.client.HTTPConnection(parts.netloc, timeout=timeout)
    with closing(connection):
        connection.request(method, url.partition(parts.netloc)[2] or "/", body, headers)
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())
