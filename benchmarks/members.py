"""The members behind the proxies: fast imitations, and real API servers."""

import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import empty_handler
from benchmarks.servers import Server, nginx_command, running
from tests.lab.cluster import ApiServer, Etcd
from tests.lab.pki import Authority
from tests.lab.processes import eventually, free_port

SMALL_PATH = "/api/v1/namespaces/default/configmaps/small"
LARGE_PATH = "/api/v1/configmaps"
WATCH_PATH = "/api/v1/pods"
NODES_PATH = "/api/v1/nodes"
PROTOCOL_PATH = "/api/v1/namespaces/default/configmaps/protocol"  # says which HTTP reached it
REAL_PATH = "/api/v1/namespaces/default"

REAL_RELEASE = "1.34"  # takes TLS 1.3, so that Karmada could reach it directly
OLD_RELEASE = "1.18"
FLEET_RELEASE = "1.16"
ROUND_TRIP = 0.020

# What a member with a network plug-in, cert-manager, Prometheus and its metrics API adds.
CUSTOM_RESOURCES = {
    "crd.projectcalico.org/v1": ("BGPPeer", "IPPool", "HostEndpoint", "NetworkSet", "IPAMBlock"),
    "cert-manager.io/v1": ("Certificate", "CertificateRequest", "ClusterIssuer", "Issuer"),
    "acme.cert-manager.io/v1": ("Challenge", "Order"),
    "monitoring.coreos.com/v1": ("Alertmanager", "PodMonitor", "Probe", "ServiceMonitor"),
    "monitoring.coreos.com/v1alpha1": ("AlertmanagerConfig", "ScrapeConfig"),
    "metrics.example.com/v1beta1": ("NodeMetric", "PodMetric"),
}


class Listening(NamedTuple):
    port: int
    pid: int | None = None  # of a real API server


def _document(kind: str, size: int) -> bytes:
    empty = len(json.dumps({"kind": kind, "padding": ""}))
    return json.dumps({"kind": kind, "padding": "x" * (size - empty)}).encode()


SMALL = empty_handler.BODY
LARGE = _document("ConfigMapList", 4_000_000)


def _script(name: str, folder: Path, port: int, *arguments: object) -> Server:
    (folder / name).mkdir()
    command = [sys.executable, "-P", Path(__file__).with_name(f"{name}.py"), port, *arguments]
    return Server(command, folder / name, port)


@contextlib.contextmanager
def _imitation(folder: Path, authority: Authority, locations: str) -> Iterator[Listening]:
    """nginx with TLS 1.2 only and both HTTPs, as an old API server has."""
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
        yield Listening(port)


def near_member(folder: Path, authority: Authority) -> contextlib.AbstractContextManager[Listening]:
    (folder / "large").write_bytes(LARGE)
    version = {"major": "1", "minor": "25", "gitVersion": "v1.25.0"}
    locations = f"""
        location = {LARGE_PATH} {{ alias {folder}/large; }}
        location = /version {{ return 200 '{json.dumps(version)}'; }}
    """
    return _imitation(folder, authority, locations)


def fleet_member(
    folder: Path, authority: Authority, documents: dict[str, bytes], log: Path
) -> contextlib.AbstractContextManager[Listening]:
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
    """The version and all of discovery, copied from a real old member that has CRDs."""
    with _api_server(folder, authority, FLEET_RELEASE) as server:
        for api_version, kinds in CUSTOM_RESOURCES.items():
            for kind in kinds:
                _define(server, api_version, kind)
        paths = ["/version", "/api", "/apis"]
        for index in paths[1:]:
            paths += listed_versions(server.request("GET", index).json())
        return {path: server.request("GET", path).body for path in paths}


def _define(server: ApiServer, api_version: str, kind: str) -> None:
    (group, version), plural = api_version.split("/"), f"{kind.lower()}s"
    spec = {"group": group, "version": version, "names": {"kind": kind, "plural": plural}}
    definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
    server.create("/apis/apiextensions.k8s.io/v1beta1/customresourcedefinitions", definition)
    eventually(lambda: f'"{plural}"' in server.request("GET", f"/apis/{api_version}").text)
    eventually(lambda: f'"{api_version}"' in server.request("GET", "/apis").text)


@contextlib.contextmanager
def _api_server(folder: Path, authority: Authority, release: str) -> Iterator[ApiServer]:
    with (
        running(Etcd(folder / "etcd")) as etcd,
        running(ApiServer(folder / "server", release, etcd, authority=authority)) as server,
    ):
        yield server


@contextlib.contextmanager
def real_member(release: str, folder: Path, authority: Authority) -> Iterator[Listening]:
    with _api_server(folder, authority, release) as server:
        yield Listening(server.port, server.pid)


@contextlib.contextmanager
def distant_member(folder: Path, authority: Authority) -> Iterator[Listening]:
    """A real kube-apiserver, ROUND_TRIP away."""
    port = free_port()
    with (
        _api_server(folder, authority, REAL_RELEASE) as server,
        running(_script("relay", folder, port, server.port, ROUND_TRIP)),
    ):
        yield Listening(port)
