"""The gateway as process 1, to which the kernel delivers only the signals that it handles."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.lab.gateway import COMMAND
from tests.lab.processes import spawn

AS_FIRST = ["unshare", "--pid", "--fork", "--kill-child"]


@pytest.mark.parametrize("slow_import", ["typer", "uvloop"])
def test_a_sigterm_during_start_up_ends_it(tmp_path, slow_import):
    if subprocess.run([*AS_FIRST, "true"], capture_output=True).returncode:
        pytest.skip("needs CAP_SYS_ADMIN, to make a PID namespace")
    (tmp_path / f"{slow_import}.py").write_text("print('importing', flush=True); input()")
    (tmp_path / "c.yaml").write_text("clusters: []")
    command = [*AS_FIRST, *COMMAND, "serve", "--config", tmp_path / "c.yaml"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with spawn(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, **pipes) as outer:
        assert outer.stdout.readline() == b"importing\n"
        first = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text()
        os.kill(int(first), signal.SIGTERM)
        assert outer.wait(30) == 128 + signal.SIGTERM
