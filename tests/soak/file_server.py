"""nginx as any number of members that serve large files faster than an API server could."""

import getpass
import grp
import os
import socket

from tests.lab.processes import Daemon, free_port
from tests.lab.programs import program

CONFIG = """
daemon off; master_process off; user {user} {group}; pid pid; error_log stderr;
events {{ worker_connections 16000; }}
http {{
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  access_log off; default_type application/json; send_timeout 1h; keepalive_requests 1000000;
  server {{
    listen 127.0.0.1:{port} ssl backlog=4096; http2 on; http2_max_concurrent_streams 250;
    ssl_protocols TLSv1.2; ssl_certificate {cert}; ssl_certificate_key {key};
    root www;
  }}
}}
"""


class FileServer(Daemon):
    def __init__(self, folder, authority):
        folder.mkdir()
        self._folder, self._ca_file, self._port = folder, authority.cert_file, free_port()
        pair = authority.issue("files")
        owner = {"user": getpass.getuser(), "group": grp.getgrgid(os.getgid()).gr_name}
        config = CONFIG.format(port=self._port, cert=pair.cert_file, key=pair.key_file, **owner)
        (folder / "nginx.conf").write_text(config)
        command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        super().__init__(command, folder / "nginx.log")

    def put(self, path, size):
        """A sparse file that starts with its own path, so that no two are equal."""
        target = self._folder / "www" / path
        target.parent.mkdir(parents=True)
        with target.open("wb") as file:
            file.write(path.encode())
            file.truncate(size)

    def cluster(self, name):
        """The entry of a cluster that serves the files under `name`."""
        server = f"https://127.0.0.1:{self._port}/{name}"
        return {"name": name, "server": server, "tls": {"caFile": self._ca_file}}

    def is_ready(self):
        with socket.create_connection(("127.0.0.1", self._port)):
            return True
