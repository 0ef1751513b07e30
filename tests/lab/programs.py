"""Real programs from conda-forge, installed once into a cache that test runs share."""

import fcntl
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skewgate-tests"

INSTALL_SECONDS = 600
PACKAGES = {
    "helm": "kubernetes-helm",
    "kube-apiserver": "kubernetes-server",
    "kubectl": "kubernetes-client",
}
# Of Kubernetes: all that conda-forge has.
RELEASES = [f"1.{minor}" for minor in (9, 15, 16, 17, 18, *range(20, 26), *range(29, 35))]
# These releases come as one package that holds both server and client.
UNSPLIT_KUBERNETES = {"1.9": "1.9.8", "1.15": "1.15.4", "1.16": "1.16.4"}


def program(name, release=None, *, package=None):
    """The path of a program, such as program("kubectl", "1.34") or program("helm")."""
    package = package or PACKAGES.get(name, name)
    if package in ("kubernetes-server", "kubernetes-client") and release in UNSPLIT_KUBERNETES:
        package, release = "kubernetes", UNSPLIT_KUBERNETES[release]
    spec = f"{package}={release}" if release else package
    prefix = CACHE / spec.replace("=", "-")
    if not (prefix / ".whole").exists():
        # Unpacking a release can take minutes, which must not count against the test's timeout.
        remaining, _ = signal.setitimer(signal.ITIMER_REAL, 0)
        try:
            _install(spec, prefix)
        finally:
            signal.setitimer(signal.ITIMER_REAL, remaining)
    return prefix / "bin" / name


def _install(spec, prefix):
    micromamba = shutil.which("micromamba")
    if not micromamba:
        pytest.skip(
            f"needs {spec} from conda-forge: put micromamba on PATH and the tests install it "
            "(https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html)"
        )
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / ".whole").exists():
            return
        # A conda prefix cannot be renamed into place, so a mark says that it is whole.
        shutil.rmtree(prefix, ignore_errors=True)
        command = [micromamba, "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", spec]
        result = subprocess.run(command, capture_output=True, text=True, timeout=INSTALL_SECONDS)
        if result.returncode:
            raise RuntimeError(f"micromamba could not install {spec}:\n{result.stderr}")
        (prefix / ".whole").touch()


if __name__ == "__main__":  # CI unpacks the slowest ones while it lints
    for slow in ("1.16", "1.18", "1.21", "1.15", "1.9"):
        program("kube-apiserver", slow)
