"""Records what a release stores, by running it against real API servers.

Copy the newest objects-*.yaml to the new version's name, add what that version is the first to
store, and run: python -m tests.released.record VERSION PATH/TO/ITS/skewgate
"""

import base64
import contextlib
import json
import re
import stat
import sys
import tempfile
from pathlib import Path

import yaml

from tests.lab import gateway as lab_gateway
from tests.lab.cluster import Lab
from tests.lab.gateway import Gateway, skewgate
from tests.lab.karmada import ControlPlane
from tests.lab.pki import Authority
from tests.released.samples import FOLDER, TRANSLATE, Sample, enrolment_placeholders, load

ROTATION = {"published": [], "switched": ["--switch"], "dropped": ["--drop-old"]}
PEM = re.compile(r"-----BEGIN (.*?)-----\n.*?-----END .*?-----\n", re.DOTALL)
PEM_KINDS = {"PRIVATE KEY": "pkcs8_key", "CERTIFICATE": "certificate"}
SET_BY_THE_SERVER = (
    "namespace",
    "uid",
    "selfLink",
    "resourceVersion",
    "generation",
    "creationTimestamp",
)


def run(*arguments):
    done = skewgate(*arguments)
    assert done.returncode == 0, done.stderr


def portable(obj):
    metadata = {k: v for k, v in obj["metadata"].items() if k not in SET_BY_THE_SERVER}
    if not any(each["operation"] == "Apply" for each in metadata.get("managedFields", ())):
        metadata.pop("managedFields", None)
    return {key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata}


def decoded(secret):
    return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}


def record_object(entry, member, gateway):
    sample = Sample(entry, member, gateway)
    if entry["by"] == "apply":
        sample.apply(entry["sent"])
    else:
        sample.ask("POST", entry["sent"])
    read = portable(sample.ask("GET"))
    stored = portable(sample.stored())
    entry.pop("read", None)
    return entry | {"stored": stored} | ({} if read == stored else {"read": read})


def record_enrolment(mode, karmada, member, gateway):
    name = f"enrolled-{mode}"
    placeholders = enrolment_placeholders(name, gateway, member)
    url = {"standalone": gateway.url(), "connect": placeholders["proxy_url"]}.get(mode)
    karmada.join(name, member)
    run(
        *("karmada", "enroll", name, "--mode", mode, *(["--gateway-url", url] if url else [])),
        *("--config", gateway.config_file, "--kubeconfig", karmada.enroller_kubeconfig),
    )
    secret = karmada.secret(name)
    text = json.dumps(
        {
            "cluster": portable(karmada.cluster(name)),
            "secret": {"metadata": portable(secret)["metadata"], "stringData": decoded(secret)},
        }
    )
    for placeholder, value in placeholders.items():
        text = text.replace(json.dumps(value)[1:-1], f"${{{placeholder}}}")
    return json.loads(text)


def record_rotation(read_files, *where):
    """The files at each stage. The first key and certificate to appear are the old CA's."""
    seen = {kind: [] for kind in PEM_KINDS}

    def placeholder(block):
        if block[0] not in (earlier := seen[block[1]]):
            earlier.append(block[0])
        return f"${{{('old', 'new')[earlier.index(block[0])]}_{PEM_KINDS[block[1]]}}}"

    stages = {}
    for stage, step in ROTATION.items():
        run("ca", "rotate", *where, *step, "--force")
        stages[stage] = {name: PEM.sub(placeholder, text) for name, text in read_files().items()}
    return stages


def record_state_folder(folder):
    def read_files():
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        assert all(stat.S_IMODE(p.stat().st_mode) == 0o600 for p in paths if p.suffix == ".key")
        return {str(path.relative_to(folder)): path.read_text() for path in paths}

    run("ca", "show", "--state-dir", folder)
    return record_rotation(read_files, "--state-dir", folder)


def record_ca_secret(host, first):
    def read_files():
        files = decoded(host.secret("ca"))
        return {"tls.key": files.pop("tls.key"), **files}

    files = {"tls.crt": first.cert_file.read_text(), "tls.key": first.key_file.read_text()}
    secret = {"metadata": {"name": "ca"}, "type": "kubernetes.io/tls", "stringData": files}
    host.server.create("/api/v1/namespaces/karmada-cluster/secrets", secret)
    where = ("--secret", "karmada-cluster/ca", "--host-kubeconfig", host.admin_kubeconfig)
    return record_rotation(read_files, *where)


def save(part, version, samples, about):
    text = yaml.safe_dump(samples, sort_keys=False, default_flow_style=None, width=100)
    (FOLDER / f"{part}-{version}.yaml").write_text(f"# Release {version}: {about}.\n{text}")


def record(version, folder):
    objects = load(f"objects-{version}.yaml")
    with contextlib.ExitStack() as stack:
        lab = Lab(folder / "members")
        stack.callback(lab.stop)
        karmada = stack.enter_context(ControlPlane(folder))
        members = {each["member"]: lab.member(each["member"]) for each in objects}
        config = {
            "listeners": [{}, {"mode": "connect"}],
            "clusters": [each.cluster(each.name, translate=TRANSLATE) for each in members.values()],
            "karmada": {"kubeconfig": karmada.gateway_kubeconfig},
        }
        gateway = Gateway(folder / "gateway", config).start()
        stack.callback(gateway.kill)

        objects = [record_object(each, members[each["member"]], gateway) for each in objects]
        about = "what was `sent`, what the member `stored`, and, if it differs, what was `read`"
        save("objects", version, objects, about)
        enrolments = {
            mode: record_enrolment(mode, karmada, members["1.16"], gateway)
            for mode in ("standalone", "connect", "transparent")
        }
        save("enrolments", version, enrolments, "what `karmada enroll` left in each mode")
        authorities = {
            "state folder": record_state_folder(folder / "state"),
            "secret": record_ca_secret(karmada, Authority(folder, "first")),
        }
        save("ca", version, authorities, "the CA's files after each step of `ca rotate`")


if __name__ == "__main__":
    lab_gateway.COMMAND[:] = [Path(sys.argv[2]).resolve()]
    with tempfile.TemporaryDirectory() as temporary:
        record(sys.argv[1], Path(temporary))
