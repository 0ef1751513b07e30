"""The programs that the benchmark runs, and a description of them and of the machine."""

import functools
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.servers import nginx_binary
from gateway.errors import CommandError, UsageError
from tests.lab.programs import program

ROOT = Path(__file__).resolve().parent.parent
IMAGE_PYTHON = "3.14"

GATEWAY, BORINGSSL = "skewgate", "skewgate-boringssl"
BASELINE = "baseline"  # another checkout of the gateway
GATEWAYS = (GATEWAY, BORINGSSL, BASELINE)  # all run on IMAGE_PYTHON
PROXIES = (GATEWAY, BORINGSSL, "nginx", "haproxy", "traefik")
DIRECT = "direct"  # no proxy at all

_DEBIAN_PACKAGES = {"haproxy": "haproxy"}


@functools.cache
def image_python() -> Path:
    """conda-forge's Python with this checkout installed, editable, at the locked versions."""
    home = ROOT / "build" / f"bench-python-{IMAGE_PYTHON}"
    python, stamp = home / "bin" / "python", home / "installed"
    inputs = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    digest = hashlib.sha256(inputs + bytes(ROOT)).hexdigest()
    if not (python.exists() and stamp.exists() and stamp.read_text() == digest):
        print(f"Installing the checkout on Python {IMAGE_PYTHON}", file=sys.stderr)
        _output(program("python", IMAGE_PYTHON), "-m", "venv", home)
        install = ("install", "-q", "-c", ROOT / "constraints.txt", "-e", f"{ROOT}[boringssl]")
        _output(python, "-m", "pip", *install)
        stamp.write_text(digest)
    return python


def baseline_checkout(source: str, scratch: Path) -> Path:
    """The folder that holds another version's package, from its path or a git revision."""
    if (Path(source) / "gateway" / "__init__.py").is_file():
        return Path(source).resolve()
    archive, folder = scratch / "baseline.tar", scratch / "baseline"
    try:
        _output("git", "-C", ROOT, "archive", "-o", archive, "--end-of-options", source, "gateway")
    except CommandError:
        raise UsageError(f"--baseline {source} is neither a checkout nor a git revision") from None
    folder.mkdir()
    _output("tar", "-x", "-f", archive, "-C", folder)
    return folder


def gateway_python(name: str, baseline: Path | None) -> list[str | Path]:
    """A command for a Python on which `import gateway` gives this subject's package."""
    return ["env", f"PYTHONPATH={baseline if name == BASELINE else ROOT}", image_python(), "-P"]


def executable(name: str) -> Path:
    """Installs the program if conda-forge has it. For a gateway, this is its Python."""
    if name in GATEWAYS:
        return image_python()
    if name == "nginx":
        return nginx_binary()
    if name not in _DEBIAN_PACKAGES:
        return Path(program(name))
    if found := shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin"):
        return Path(found)
    raise CommandError(
        f"{name} is missing, and conda-forge lacks it: run `apt-get install "
        f"{_DEBIAN_PACKAGES[name]}`, or leave it out with --proxies or --only"
    )


def version(name: str, baseline: Path | None = None) -> str:
    path = executable(name)
    if name in GATEWAYS:
        script = "import gateway, platform, ssl, utls; print(gateway.__version__, "
        script += "platform.python_version(), ssl.OPENSSL_VERSION.split()[1], utls.__version__)"
        ours, python, openssl, utls = _output(*gateway_python(name, baseline), "-c", script).split()
        library = f"utls {utls}" if name == BORINGSSL else f"OpenSSL {openssl}"
        return f"{ours}, Python {python}, {library}"
    if name == "wrk":  # conda-forge's build does not know its own version
        return next(path.parent.parent.glob("conda-meta/wrk-*.json")).name.split("-")[1]
    flag = {"nginx": "-V", "haproxy": "-vv", "traefik": "version"}.get(name, "--version")
    text = _output(path, flag)
    numbers = re.findall(r"\d+\.\d+\.\d+", text)[:1]
    libraries = re.findall(r"OpenSSL \d[\w.]+|go\d[\d.]+", text)[-1:]  # the last is the one in use
    return ", ".join(numbers + libraries)


def machine() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    kernel = platform.release().partition("-")[0]
    processor = model[1] if model else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, {gigabytes:.0f} GiB, Linux {kernel}"


def _output(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise CommandError(f"{' '.join(map(str, command))} failed:\n{done.stdout}")
    return done.stdout
