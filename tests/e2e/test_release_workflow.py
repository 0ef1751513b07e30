"""The release workflow: actionlint's verdict, and those of its steps that run anywhere."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gateway import __version__
from tests.lab.programs import program

ROOT = Path(__file__).parents[2]
WORKFLOW = ROOT / ".github" / "workflows" / "release.yaml"


def test_actionlint_finds_nothing():
    command = [program("actionlint"), f"-shellcheck={program('shellcheck')}", WORKFLOW]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize(("tag", "code"), [(f"v{__version__}", 0), ("v0.0.1", 1)])
def test_only_the_tag_of_this_version_is_built(tag, code):
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["packages"]["steps"]
    check = next(step["run"] for step in steps if "run" in step)
    env = {"GITHUB_REF_NAME": tag, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}
    assert subprocess.run(["bash", "-euc", check], cwd=ROOT, env=env).returncode == code
