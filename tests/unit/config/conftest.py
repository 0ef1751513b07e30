import shutil
import textwrap

import pytest

from gateway.config.files import Files
from gateway.config.problems import ConfigError
from gateway.plan.load import load_file
from tests.lab.pki import Authority


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    authority = Authority(folder / "issued")
    pairs = {
        "ca": authority,
        "tls": authority.issue("gateway"),
        "weak": authority.issue("weak", key="rsa1024"),
    }
    for name, pair in pairs.items():
        shutil.copy(pair.cert_file, folder / f"{name}.crt")
        shutil.copy(pair.key_file, folder / f"{name}.key")
    (folder / "token").write_text("the-token\n")
    shutil.rmtree(folder / "issued")
    return folder


@pytest.fixture
def folder(pki, tmp_path, monkeypatch):
    """The working folder. It has a token, and a .crt and a .key for each of ca, tls and weak."""
    shutil.copytree(pki, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def load(folder):
    def load(text):
        path = folder / "c.yaml"
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return load_file(path.relative_to(folder), Files())

    return load


@pytest.fixture
def errors(load):
    def errors(text):
        with pytest.raises(ConfigError) as caught:
            load(text)
        return [str(problem) for problem in caught.value.problems]

    return errors
