"""What was written against a release keeps working, and its state folder opens."""

import json

import pytest
from cryptography import x509

from tests.lab.gateway import skewgate_in_process
from tests.lab.pki import Authority
from tests.released.samples import FOLDER, ca_placeholders, filled, load
from tests.released.surface import surface
from tests.wire.peers import OK, connect

SNAPSHOTS = sorted(FOLDER.glob("surface-*.json"))


def test_nothing_that_was_released_has_disappeared(tmp_path):
    assert SNAPSHOTS
    current = surface(tmp_path)
    missing = [
        f"{snapshot.name}, {part}: {name}"
        for snapshot in SNAPSHOTS
        for part, names in json.loads(snapshot.read_text()).items()
        for name in names
        if name not in current[part]
    ]
    assert missing == []


@pytest.mark.parametrize(
    ("stage", "signer", "next_step", "trusted_then"),
    [
        ("published", "old", ["--switch"], 2),
        ("switched", "new", ["--drop-old"], 1),
        ("dropped", "new", [], 2),
    ],
)
def test_a_released_state_folder_opens_at_each_stage_of_a_rotation(
    start_gateway, new_member, tmp_path, stage, signer, next_step, trusted_then
):
    """Release 0.1.0 wrote the same files as 0.2.0."""
    cas = {name: Authority(tmp_path, name) for name in ("old", "new")}
    signing, state = cas[signer], tmp_path / "state"
    files = filled(load("ca-0.2.0.yaml")["state folder"][stage], ca_placeholders(**cas))
    for name, text in files.items():
        (state / name).parent.mkdir(mode=0o700, exist_ok=True)
        (state / name).touch(mode=0o600)
        (state / name).write_text(text)

    def contents():
        return {path: path.read_bytes() for path in state.rglob("*.*")}

    before = contents()
    gateway = start_gateway({"stateDir": state, "clusters": [new_member(answer=OK).cluster()]})
    caller = connect(gateway.port, signing.cert_file)
    assert caller.ask("GET", "/clusters/m/x").status == 200
    caller.close()
    assert before.items() <= contents().items()

    done = skewgate_in_process("ca", "rotate", "--config", gateway.config_file, *next_step)
    assert done.returncode == 0, done.stderr
    assert len(x509.load_pem_x509_certificates(gateway.ca_file.read_bytes())) == trusted_then
