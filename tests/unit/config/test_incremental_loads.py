"""A second load repeats only the work whose text or files have changed."""

import json

import pytest

from gateway.config.files import Files
from gateway.config.problems import ConfigError
from gateway.plan.load import load_file
from tests.lab.pki import Authority


@pytest.fixture
def reload(tmp_path):
    files, path = Files(), tmp_path / "config.json"
    for name in "ab":
        (tmp_path / f"{name}.crt").write_bytes(Authority(tmp_path, "ca").cert_file.read_bytes())

    def reload(b_server="b.example", **top):
        clusters = [
            {"name": "a", "server": "a.example", "tls": {"caFile": "a.crt"}},
            {"name": "b", "server": b_server, "tls": {"caFile": "b.crt"}},
        ]
        path.write_text(json.dumps({"clusters": clusters, **top}))
        files.start_round()
        loaded = load_file(path, files)
        files.forget_unused()
        return loaded.config.clusters

    reload.files = files
    return reload


def test_only_an_edited_entry_is_built_again(reload):
    a, _ = reload()
    same, edited = reload("new.example")
    assert same is a
    assert edited.server[0].host == "new.example"
    assert reload(clusterDefaults={"discovery": {"ttl": "7s"}})[0].discovery.ttl == 7


def test_the_files_of_a_reused_entry_are_still_watched_and_read(reload, tmp_path):
    reload()
    reload()
    (tmp_path / "a.crt").write_text("broken")
    assert reload.files.changed()
    reload()
    (fault,) = reload.files.faults()
    assert "a.crt" in fault


def test_an_error_is_reported_at_each_load(reload):
    for _ in range(2):
        with pytest.raises(ConfigError, match="server"):
            reload("ftp://b.example")
