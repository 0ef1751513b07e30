"""Installs every dependency at the lowest version that pyproject.toml allows, and runs the demo."""

import re
import signal
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
DEMO_SECONDS = 120
# The demo leaves most commands' modules alone. The BoringSSL engine needs an extra.
IMPORT_ALL = """
import importlib, pkgutil, gateway
for module in pkgutil.walk_packages(gateway.__path__, "gateway."):
    if not module.name.endswith(("__main__", "boringssl")):
        importlib.import_module(module.name)
"""


def floors() -> list[str]:
    pins = []
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in project["dependencies"]:
        if not (found := re.match(r"([\w-]+)[>=]=([\d.]+)", requirement)):
            sys.exit(f"{requirement} has no floor in pyproject.toml; give it one with >=")
        pins.append(f"{found[1]}=={found[2]}")
    return pins


def demo_works(python: Path) -> bool:
    command = [
        "timeout",
        "--foreground",
        str(DEMO_SECONDS),
        str(python),
        "-u",
        "-m",
        "gateway",
        "demo",
    ]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as demo:
        assert demo.stdout
        is_serving = any("Serving until Ctrl-C" in line for line in demo.stdout)
        demo.send_signal(signal.SIGTERM)
        demo.stdout.read()
    return is_serving and demo.returncode == 0


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "bin", "python")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        pip = [sys.executable, "-m", "pip", "--python", str(python), "--disable-pip-version-check"]
        install = [*pip, "install", "--quiet", "--no-compile", *floors()]
        steps = (install, [str(python), "-c", IMPORT_ALL])
        if any(subprocess.call(step, cwd=ROOT) for step in steps) or not demo_works(python):
            sys.exit(f"that failed with {' '.join(floors())}; raise the floor that is at fault")
    print("The demo works with every dependency at its floor.")


if __name__ == "__main__":
    main()
