"""The gateway as users run it: a process with a config file, a log and an admin port."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import yaml
from prometheus_client.parser import text_string_to_metric_families

from gateway.cli.main import main
from tests.lab.client import client_context, request
from tests.lab.processes import Daemon, eventually, free_port

__all__ = ["COMMAND", "Gateway", "eventually", "free_port", "skewgate", "skewgate_in_process"]

COMMAND = [sys.executable, "-m", "gateway"]


def skewgate(*args, env=None, timeout=90, **options):
    """Runs the command to its end and returns the CompletedProcess. `env` adds to ours."""
    return subprocess.run(
        [*COMMAND, *map(str, args)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        timeout=timeout,
        **options,
    )


def skewgate_in_process(*args):
    """The same, without the second that Python takes to start. Not for commands that log."""
    argv, out, err = ["skewgate", *map(str, args)], io.StringIO(), io.StringIO()
    with mock.patch("sys.argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as ended:
            return subprocess.CompletedProcess(argv, ended.code, out.getvalue(), err.getvalue())


class Gateway(Daemon):
    """`skewgate serve`. Where the config names no stateDir or address, it is given one."""

    def __init__(self, folder, config, *, env=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.config_file = folder / "skewgate.yaml"
        self._addresses = {}
        self.rewrite(config)
        command = [*COMMAND, "serve", "--config", self.config_file]
        super().__init__(command, folder / "gateway.log", env=os.environ | (env or {}))

    def rewrite(self, config):
        """Replaces the config file in one step. Addresses that we chose stay the same."""
        config = json.loads(json.dumps(config, default=os.fspath))
        config.setdefault("stateDir", str(self.folder / "state"))
        self._give_address("admin", config.setdefault("admin", {}))
        for index, listener in enumerate(config.setdefault("listeners", [{}])):
            self._give_address(index, listener)
        self.config = config
        draft = self.config_file.with_suffix(".draft")
        draft.write_text(yaml.safe_dump(config, sort_keys=False))
        draft.replace(self.config_file)

    def _give_address(self, key, section):
        if "address" not in section:
            if key not in self._addresses:
                self._addresses[key] = f"127.0.0.1:{free_port()}"
            section["address"] = self._addresses[key]

    @property
    def ports(self):
        return [int(each["address"].rpartition(":")[2]) for each in self.config["listeners"]]

    @property
    def port(self):
        return self.ports[0]

    @property
    def ca_file(self):
        return self.folder / Path(self.config["stateDir"]) / "ca.crt"

    @property
    def admin_url(self):
        return f"http://{self.config['admin']['address']}"

    def url(self, cluster=None, *, listener=0):
        root = f"https://127.0.0.1:{self.ports[listener]}"
        return f"{root}/clusters/{cluster}" if cluster else root

    def request(self, cluster, method, path, body=None, token=None, headers=None, **tls):
        """Asks a cluster through the first listener. `tls` takes cert and min_version."""
        context = client_context(self.ca_file, **tls)
        url = self.url(cluster) + path
        return request(method, url, body, token=token, headers=headers, context=context)

    def admin(self, path):
        return request("GET", self.admin_url + path)

    def is_ready(self):
        return self.admin("/readyz").status == 200

    def metric(self, name, /, **labels):
        """The sum of the samples that have this name and these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.admin("/metrics").text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def logs(self, **fields):
        """The JSON lines logged so far that have these fields."""
        whole_lines = self.log_file.read_text().split("\n")[:-1]
        entries = (json.loads(line) for line in whole_lines if line.startswith("{"))
        return [entry for entry in entries if fields.items() <= entry.items()]

    def wait_for_log(self, **fields):
        """Waits for a line that has these fields, and returns the newest."""
        return eventually(lambda: self.logs(**fields), what=f"a log line with {fields}")[-1]

    def stop(self, timeout=60):
        """Sends SIGTERM and returns the exit code."""
        try:
            self.process.terminate()
            return self.process.wait(timeout)
        finally:
            self.kill()
