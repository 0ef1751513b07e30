import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.lab.processes import Daemon
from tests.lab.programs import program

ROOT = Path(__file__).parents[2]


class Demo(Daemon):
    def is_ready(self):
        return "Serving until Ctrl-C" in self.log_file.read_text()


def install_wheel(folder):
    """Builds from a copy without the checkout's leftovers, and borrows our dependencies."""
    source = folder / "source"
    shutil.copytree(ROOT / "gateway", source / "gateway", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *options, source], check=True)
    shutil.rmtree(source)
    return os.pathsep.join([str(folder / "site"), sysconfig.get_path("purelib")])


def test_the_installed_demo_shows_the_failure_and_prints_a_kubectl_line_that_works(tmp_path):
    # -S leaves out the editable install, so whatever the wheel lacks is missed.
    env = os.environ | {"PYTHONPATH": install_wheel(tmp_path)}
    command = [sys.executable, "-S", tmp_path / "site/bin/skewgate", "demo"]
    demo = Demo(command, tmp_path / "demo.log", env=env).start()
    try:
        shown = demo.log_file.read_text()
        assert re.search(r"(?s)Straight.*failed: .*Through skewgate.*served: billing", shown)
        assert re.search(
            r"adapted: .*seccomp.security.alpha.kubernetes.io/pod.*runtime/default", shown
        )
        assert "refused: spec.initContainers[0].restartPolicy" in shown
        arguments = shlex.split(re.search(r"^  kubectl (.*)", shown, re.MULTILINE)[1])
        kubectl = [program("kubectl", "1.34"), *arguments, f"--cache-dir={tmp_path}"]
        assert "ledger" in subprocess.run(kubectl, capture_output=True, text=True).stdout
        with subprocess.Popen([*kubectl, "--watch-only"], stdout=subprocess.PIPE) as watch:
            lines = watch.stdout.readline() + watch.stdout.readline()
            watch.kill()
        assert re.search(b"billing|ledger|reports", lines)
        demo.signal(signal.SIGINT)
        assert demo.process.wait(60) == 0
    finally:
        demo.kill()
