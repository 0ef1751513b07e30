"""Loads the configs of docs and examples, which name files that only their readers have."""

import json

from gateway.config.files import Files
from gateway.plan.load import load_file
from tests.lab.pki import Authority


def load_sample(config, folder):
    authority = Authority(folder)  # a CA's pair does for every certificate and key
    (folder / "token").write_text("token")
    (folder / "kubeconfig").write_text(json.dumps(_kubeconfig(config)))

    def localize(value, key=""):
        if isinstance(value, dict):
            return {key: localize(inner, key) for key, inner in value.items()}
        if isinstance(value, list):
            return [localize(item) for item in value]
        if key.lower().endswith(("cafile", "certfile")):
            return str(authority.cert_file)
        stand_ins = {
            "caData": authority.cert_file.read_text(),
            "keyFile": str(authority.key_file),
            "tokenFile": "token",
            "kubeconfig": "kubeconfig",
            "stateDir": "state",
        }
        return stand_ins.get(key, value)

    (folder / "sample.yaml").write_text(json.dumps(localize(config), indent=1))
    return load_file(folder / "sample.yaml", Files())


def _kubeconfig(config):
    names = {entry.get("auth", {}).get("context", "one") for entry in config.get("clusters", [])}
    return {
        "current-context": "one",
        "clusters": [{"name": "c", "cluster": {"server": "https://m.example"}}],
        "users": [{"name": "u", "user": {"token": "token"}}],
        "contexts": [{"name": name, "context": {"cluster": "c", "user": "u"}} for name in names],
    }
