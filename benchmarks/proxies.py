"""Each proxy's configuration for the same job.

Take TLS 1.3 with no session tickets, strip the route prefix, add X-Forwarded-For, and forward over
a pool of verified TLS connections. Short requests go on over HTTP/1.1. Watches are not buffered,
and share HTTP/2 connections where the proxy can do that. Each request is logged to a file.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

import yaml

from benchmarks import empty_handler
from benchmarks.members import NODES_PATH, WATCH_PATH
from benchmarks.servers import nginx_command
from benchmarks.toolchain import BORINGSSL, GATEWAYS, executable, gateway_python
from gateway.config.schema import DiscoverySettings
from tests.lab.pki import Issued
from tests.lab.processes import free_port

CLUSTER = "member"
PREFIX = f"/clusters/{CLUSTER}"
POOL = 128  # as the gateway's default


@dataclass(frozen=True)
class Setup:
    """How a row departs from one cluster with the default settings. Peers follow only `fleet`."""

    clusters: int = 1
    translate: bool = True
    member: str = "near"  # or the real "old", "current" or "distant"
    fleet: int = 0  # this many members, with a real one's discovery
    pace: int = 1  # how much faster than real time a fleet runs
    empty_handler: bool = False
    polled: bool = True  # False: a fleet's controllers read no discovery


USUAL = Setup()


@dataclass(frozen=True)
class Job:
    folder: Path
    port: int
    member_port: int
    ca_file: Path
    serving: Issued
    setup: Setup
    baseline: Path | None = None


def cluster_names(setup: Setup) -> list[str]:
    return [*(f"other-{number}" for number in range(1, setup.fleet or setup.clusters)), CLUSTER]


def fleet_prefixes(setup: Setup) -> list[str]:
    return [f"/clusters/{name}" for name in cluster_names(setup)]


def command_for(name: str, job: Job) -> list[object]:
    """Writes the configuration into the job's folder."""
    if name in GATEWAYS:
        config = _gateway_config(job, name)
        program = [empty_handler.__file__] if job.setup.empty_handler else ["-m", "gateway"]
        return [*gateway_python(name, job.baseline), *program, "serve", "--config", config]
    return {"nginx": _nginx, "haproxy": _haproxy, "traefik": _traefik}[name](job)


def _write_yaml(path: Path, content: object) -> Path:
    path.write_text(yaml.safe_dump(content))
    return path


def _gateway_config(job: Job, subject: str) -> Path:
    tls = {"certFile": str(job.serving.cert_file), "keyFile": str(job.serving.key_file)}
    if subject == BORINGSSL:
        tls["engine"] = "boringssl"
    defaults: dict[str, object] = {}
    if job.setup.pace > 1:
        defaults["discovery"] = {"ttl": f"{DiscoverySettings().ttl / job.setup.pace}s"}
    if not job.setup.translate:
        defaults["translate"] = {"enabled": False}
    config = {
        "stateDir": "state",
        "admin": {"address": f"127.0.0.1:{free_port()}"},
        "listeners": [{"address": f"127.0.0.1:{job.port}", "tls": tls}],
        "clusterDefaults": defaults,
        "clusters": [
            {
                "name": name,
                "server": f"https://127.0.0.1:{job.member_port}",
                "tls": {"caFile": str(shutil.copy(job.ca_file, job.folder / f"{name}.crt"))},
            }
            for name in cluster_names(job.setup)
        ],
    }
    return _write_yaml(job.folder / "skewgate.yaml", config)


def _nginx(job: Job) -> list[object]:
    upstreams = locations = ""
    for name in cluster_names(job.setup):
        upstreams += f"""
            upstream {name} {{
                server 127.0.0.1:{job.member_port};
                keepalive {POOL};
                keepalive_requests 1000000000;
                keepalive_timeout 1h;
            }}
        """
        locations += f"""
            location /clusters/{name}/ {{
                proxy_pass https://{name}/;
                proxy_buffers 8 64k;
                proxy_max_temp_file_size 0;
            }}
        """
        for path in (WATCH_PATH, NODES_PATH):
            locations += f"""
                location = /clusters/{name}{path} {{
                    proxy_pass https://{name}{path};
                    proxy_buffering off;
                    proxy_read_timeout 1h;
                }}
            """
    # A question mark lets an OpenSSL without the group go on. With tickets off, OpenSSL still
    # sends the stateful kind in TLS 1.3, until NumTickets says otherwise.
    http = f"""
        {upstreams}
        server {{
            listen 127.0.0.1:{job.port} ssl backlog=4096;
            http2 on;
            keepalive_requests 1000000000;
            ssl_certificate {job.serving.cert_file};
            ssl_certificate_key {job.serving.key_file};
            ssl_protocols TLSv1.3;
            ssl_ecdh_curve ?X25519MLKEM768:X25519;
            ssl_session_cache off;
            ssl_session_tickets off;
            ssl_conf_command NumTickets 0;

            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
            proxy_ssl_verify on;
            proxy_ssl_name localhost;
            proxy_ssl_trusted_certificate {job.ca_file};
            access_log {job.folder / "server.log"};
            {locations}
        }}
    """
    return nginx_command(job.folder, http)


def _haproxy(job: Job) -> list[object]:
    pair = job.folder / "serving.pem"
    pair.write_bytes(job.serving.cert_file.read_bytes() + job.serving.key_file.read_bytes())
    member = f"127.0.0.1:{job.member_port} ssl verify required verifyhost localhost"
    member += f" ca-file {job.ca_file} pool-purge-delay 1h"
    config = job.folder / "haproxy.cfg"
    config.write_text(f"""
        global
            nbthread 1
            log stdout format raw local0
            maxconn 6000
            tune.ssl.cachesize 0
            ssl-default-bind-options ssl-min-ver TLSv1.3 no-tls-tickets
        defaults
            mode http
            log global
            option httplog
            option forwardfor
            http-reuse always
            timeout connect 10s
            timeout client 1h
            timeout server 1h
        frontend callers
            bind 127.0.0.1:{job.port} ssl crt {pair} alpn h2,http/1.1
            http-request set-path %[path,bytes({len(PREFIX)})] if {{ path_beg {PREFIX}/ }}
            use_backend watches if {{ path {WATCH_PATH} }}
            default_backend requests
        backend requests
            server member {member} alpn http/1.1
        backend watches
            server member {member} alpn h2\n""")
    # HAProxy has no setting for the number of TLS 1.3 tickets, but OpenSSL has.
    openssl = job.folder / "openssl.cnf"
    openssl.write_text(
        "openssl_conf = init\n[init]\nssl_conf = ssl\n[ssl]\nsystem_default = tls\n"
        "[tls]\nNumTickets = 0\n"
    )
    return ["env", f"OPENSSL_CONF={openssl}", executable("haproxy"), "-db", "-f", config]


def _traefik(job: Job) -> list[object]:
    rules = {"requests": f"PathPrefix(`{PREFIX}/`)", "watches": f"Path(`{PREFIX}{WATCH_PATH}`)"}
    pair = {"certFile": str(job.serving.cert_file), "keyFile": str(job.serving.key_file)}
    routing = {
        "http": {
            "middlewares": {"strip": {"stripPrefix": {"prefixes": [PREFIX]}}},
            "routers": {
                kind: {"rule": rule, "service": kind, "middlewares": ["strip"], "tls": {}}
                for kind, rule in rules.items()
            },
            "services": {
                kind: {
                    "loadBalancer": {
                        "servers": [{"url": f"https://127.0.0.1:{job.member_port}"}],
                        "serversTransport": kind,
                    }
                }
                for kind in rules
            },
            "serversTransports": {
                kind: {
                    "rootCAs": [str(job.ca_file)],
                    "maxIdleConnsPerHost": POOL,
                    "disableHTTP2": kind == "requests",
                }
                for kind in rules
            },
        },
        "tls": {
            "stores": {"default": {"defaultCertificate": pair}},
            "options": {"default": {"minVersion": "VersionTLS13", "disableSessionTickets": True}},
        },
    }
    return [
        executable("traefik"),
        "--accesslog=true",
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
        f"--entryPoints.callers.address=127.0.0.1:{job.port}",
        f"--providers.file.filename={_write_yaml(job.folder / 'routing.yaml', routing)}",
    ]
