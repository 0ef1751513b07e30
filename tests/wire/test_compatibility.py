"""What was written against a release keeps working, and its state folder opens."""

import json
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from tests.lab.gateway import skewgate
from tests.lab.pki import Authority
from tests.released.surface import surface
from tests.wire.peers import OK, connect

SNAPSHOTS = sorted((Path(__file__).parents[1] / "released").glob("surface-*.json"))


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


def write_released_state(folder, authorities):
    """In 0.1.0 each key file is a PKCS #8 key and then its certificate, and ca.crt has them all."""
    folder.mkdir(mode=0o700)
    for name, authority in authorities.items():
        key = serialization.load_pem_private_key(
            authority.key_file.read_bytes(), None
        ).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch(mode=0o600)
        (folder / name).write_bytes(key + authority.cert_file.read_bytes())
    trusted = (each for name, each in authorities.items() if not name.startswith("retired/"))
    (folder / "ca.crt").write_bytes(b"".join(each.cert_file.read_bytes() for each in trusted))


@pytest.mark.parametrize(
    ("other_file", "next_step", "trusted_then"),
    [
        ("retired/5f3a.key", [], 2),
        ("ca.next.key", ["--switch"], 2),
        ("ca.previous.key", ["--drop-old"], 1),
    ],
)
def test_a_released_state_folder_opens_at_each_stage_of_a_rotation(
    start_gateway, new_member, tmp_path, other_file, next_step, trusted_then
):
    signing, state = Authority(tmp_path, "signing"), tmp_path / "state"
    write_released_state(state, {"ca.key": signing, other_file: Authority(tmp_path, "other")})

    def contents():
        return {path: path.read_bytes() for path in state.rglob("*.*")}

    before = contents()
    gateway = start_gateway({"stateDir": state, "clusters": [new_member(answer=OK).cluster()]})
    caller = connect(gateway.port, signing.cert_file)
    assert caller.ask("GET", "/clusters/m/x").status == 200
    caller.close()
    assert before.items() <= contents().items()

    done = skewgate("ca", "rotate", "--config", gateway.config_file, *next_step)
    assert done.returncode == 0, done.stderr
    assert len(x509.load_pem_x509_certificates(gateway.ca_file.read_bytes())) == trusted_then
