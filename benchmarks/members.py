"""The members behind the proxies: fast imitations, and real API servers."""

import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.servers import Server, nginx_command, running
from tests.lab.cluster import ApiServer, Etcd
from tests.lab.pki import Authority
from tests.lab.processes import free_port

SMALL_PATH = "/api/v1/namespaces/default/configmaps/small"
LARGE_PATH = "/api/v1/configmaps"
WATCH_PATH = "/api/v1/pods"
NODES_PATH = "/api/v1/nodes"
DISCOVERY_PATH = "/api/v1"
PROTOCOL_PATH = "/api/v1/namespaces/default/configmaps/protocol"  # says which HTTP reached it
REAL_PATH = "/api/v1/namespaces/default"

REAL_RELEASE = "1.34"  # takes TLS 1.3, so that Karmada could reach it directly
OLD_RELEASE = "1.16"
ROUND_TRIP = 0.020


def _document(kind: str, size: int) -> bytes:
    empty = len(json.dumps({"kind": kind, "padding": ""}))
    return json.dumps({"kind": kind, "padding": "x" * (size - empty)}).encode()


SMALL = _document("ConfigMap", 2048)
LARGE = _document("ConfigMapList", 4_000_000)


def _script(name: str, folder: Path, port: int, *arguments: object) -> Server:
    (folder / name).mkdir()
    command = [sys.executable, "-P", Path(__file__).with_name(f"{name}.py"), port, *arguments]
    return Server(command, folder / name, port)


@contextlib.contextmanager
def _imitation(folder: Path, authority: Authority, locations: str) -> Iterator[int]:
    """nginx with TLS 1.2 only and both HTTPs, as an old API server has. Yields its port."""
    port, source_port, serving = free_port(), free_port(), authority.issue("member")
    http = f"""
        log_format path $uri;
        upstream source {{ server 127.0.0.1:{source_port}; keepalive 128; }}
        server {{
            listen 127.0.0.1:{port} ssl backlog=4096;
            http2 on;
            http2_max_concurrent_streams 250;
            keepalive_requests 1000000000;
            keepalive_timeout 1h;
            ssl_certificate {serving.cert_file};
            ssl_certificate_key {serving.key_file};
            ssl_protocols TLSv1.2;
            ssl_ciphers ECDHE-ECDSA-AES128-GCM-SHA256;
            ssl_ecdh_curve X25519:P-256;
            ssl_session_tickets off;
            default_type application/json;
            location = {SMALL_PATH} {{ return 200 '{SMALL.decode()}'; }}
            location = {PROTOCOL_PATH} {{ return 200 $server_protocol; }}
            location ~ ^/(readyz|livez|healthz)$ {{ return 200 ok; }}
            location ~ ^({WATCH_PATH}|{NODES_PATH})$ {{
                proxy_pass http://source;
                proxy_http_version 1.1;
                proxy_set_header Connection "";
                proxy_buffering off;
                proxy_read_timeout 1h;
            }}
            {locations}
        }}
    """
    with (
        running(_script("watch_source", folder, source_port)),
        running(Server(nginx_command(folder, http), folder, port)),
    ):
        yield port


def near_member(folder: Path, authority: Authority) -> contextlib.AbstractContextManager[int]:
    (folder / "large").write_bytes(LARGE)
    # No two answers are alike, so an answer that repeats has come from a cache.
    discovery = {"kind": "APIResourceList", "groupVersion": "v1", "resources": []}
    discovery |= {"id": "$request_id", "padding": "x" * 1920}
    version = {"major": "1", "minor": "25", "gitVersion": "v1.25.0"}
    locations = f"""
        location = {LARGE_PATH} {{ alias {folder}/large; }}
        location = {DISCOVERY_PATH} {{ return 200 '{json.dumps(discovery)}'; }}
        location = /version {{ return 200 '{json.dumps(version)}'; }}
    """
    return _imitation(folder, authority, locations)


def fleet_member(
    folder: Path, authority: Authority, documents: dict[str, bytes], log: Path
) -> contextlib.AbstractContextManager[int]:
    """Serves these documents by their paths, and writes a line to `log` for every request."""
    for path, body in documents.items():
        file = folder / f"documents{path}.body"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(body)
    locations = f"""
        access_log {log} path;
        location / {{ root {folder}/documents; etag off; try_files $uri.body =404; }}
    """
    return _imitation(folder, authority, locations)


def listed_versions(index: dict[str, Any]) -> list[str]:
    """The paths of the group versions in a legacy /api or /apis. An aggregated one needs none."""
    versions = (each for group in index.get("groups", ()) for each in group["versions"])
    core = [f"/api/{version}" for version in index.get("versions", ())]
    return core + [f"/apis/{each['groupVersion']}" for each in versions]


def discovery_documents(folder: Path, authority: Authority) -> dict[str, bytes]:
    """The version and all of discovery, copied from a real old member."""
    with _api_server(folder, authority, OLD_RELEASE) as server:
        paths = ["/version", "/api", "/apis"]
        for index in paths[1:]:
            paths += listed_versions(server.request("GET", index).json())
        return {path: server.request("GET", path).body for path in paths}


@contextlib.contextmanager
def _api_server(folder: Path, authority: Authority, release: str) -> Iterator[ApiServer]:
    with (
        running(Etcd(folder / "etcd")) as etcd,
        running(ApiServer(folder / "server", release, etcd, authority=authority)) as server,
    ):
        yield server


@contextlib.contextmanager
def old_member(folder: Path, authority: Authority) -> Iterator[int]:
    with _api_server(folder, authority, OLD_RELEASE) as server:
        yield server.port


@contextlib.contextmanager
def distant_member(folder: Path, authority: Authority) -> Iterator[int]:
    """A real kube-apiserver, ROUND_TRIP away. Yields the port that leads to it."""
    port = free_port()
    with (
        _api_server(folder, authority, REAL_RELEASE) as server,
        running(_script("relay", folder, port, server.port, ROUND_TRIP)),
    ):
        yield port
