"""The reverse skew: an API server that stops at TLS 1.2, and an etcd that starts at 1.3."""

import socket
from pathlib import Path

import pytest

from tests.lab.cluster import ApiServer
from tests.lab.kubectl import Kubectl
from tests.lab.pki import Authority
from tests.lab.processes import Daemon, eventually, free_port
from tests.lab.programs import program

FRONT = """
daemon off; master_process off; pid nginx.pid; error_log stderr info; user nobody nogroup;
events {{}}
http {{ access_log off; server {{
    listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.3; http2 on;
    ssl_certificate {pair.cert_file}; ssl_certificate_key {pair.key_file};
    ssl_verify_client on; ssl_client_certificate {ca.cert_file};
    location / {{ grpc_pass 127.0.0.1:{etcd}; }}
}} }}
"""


class Front(Daemon):
    """nginx, taking only TLS 1.3 and only with a client certificate."""

    def __init__(self, folder, etcd):
        self.ca, self.port = Authority(folder, "etcd-ca"), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        text = FRONT.format(port=self.port, pair=self.ca.issue("etcd"), ca=self.ca, etcd=etcd.port)
        (folder / "nginx.conf").write_text(text)
        (folder / "var/tmp/nginx").mkdir(parents=True)
        nginx = Path(program("nginx")).parents[1] / "sbin/nginx"  # bin/nginx is a wrapper
        command = [nginx, "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
        super().__init__(command, folder / "nginx.log")

    def is_ready(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True


@pytest.fixture(scope="module")
def front(lab, tmp_path_factory):
    front = Front(tmp_path_factory.mktemp("front"), lab.etcd).start()
    yield front
    front.kill()


def etcd_flags(url, ca_file, pair):
    values = {
        "servers": url,
        "cafile": ca_file,
        "certfile": pair.cert_file,
        "keyfile": pair.key_file,
    }
    return [f"--etcd-{name}={value}" for name, value in values.items()]


def test_the_api_server_fails_on_its_own(lab, front, tmp_path):
    flags = etcd_flags(front.url, front.ca.cert_file, front.ca.issue("apiserver", client=True))
    server = ApiServer(tmp_path, "1.25", lab.etcd, flags=flags).start(wait=False)
    try:
        eventually(
            lambda: "protocol version not supported" in server.log_file.read_text(), timeout=90
        )
    finally:
        server.kill()


def test_it_stores_and_watches_through_the_gateway(lab, front, start_gateway, tmp_path):
    callers, ours = Authority(tmp_path), front.ca.issue("gateway", client=True)
    tls = {"minVersion": "1.2", "clientCAFile": callers.cert_file}
    etcd = {
        "name": "etcd",
        "server": front.url,
        "tls": {"minVersion": "1.3", "caFile": front.ca.cert_file},
        "auth": {"mode": "lend", "certFile": ours.cert_file, "keyFile": ours.key_file},
    }
    listeners = [{"mode": "stream", "cluster": "etcd", "tls": tls}]
    gateway = start_gateway({"listeners": listeners, "clusters": [etcd]})
    flags = etcd_flags(gateway.url(), gateway.ca_file, callers.issue("apiserver", client=True))
    server = lab.new_member("1.25", flags)

    path = "/api/v1/namespaces/default/configmaps"
    server.create(path, {"metadata": {"name": "first"}})
    with Kubectl(tmp_path, server.url, server.ca_file).start("get", "cm", "--watch") as watch:
        watch.read_until("first")
        server.create(path, {"metadata": {"name": "second"}})
        watch.read_until("second")
    server.kill()
    line = gateway.wait_for_log(event="stream")
    assert (line["caller_tls"], line["member_tls"], line["protocol"]) == ("1.2", "1.3", "h2")
