"""Lists the names that users rely on, from whichever release of the gateway Python imports.

To record a new release: python -m tests.released.surface > tests/released/surface-VERSION.json
"""

import contextlib
import json
import tempfile
from pathlib import Path

import typer
from prometheus_client.parser import text_string_to_metric_families

from gateway.cli.app import build_app
from gateway.karmada.model import annotations
from tests.lab.gateway import Gateway, free_port
from tests.lab.pki import Authority
from tests.unit.config.keys import every_key
from tests.wire.peers import WATCHING, Member, connect, head
from tests.wire.status import VERSION, status

ADMIN_ROUTES = ("/", "/livez", "/readyz", "/metrics", "/status")


def surface(folder):
    with _busy_gateway(folder) as gateway:
        found = {
            "commands": _commands(typer.main.get_command(build_app()), "skewgate"),
            "config keys": _config_keys(),
            "annotations": _annotations(),
            "admin routes": [path for path in ADMIN_ROUTES if gateway.admin(path).status == 200],
            "status keys": _keys(status(gateway), ""),
            "metrics": _metrics(gateway.admin("/metrics").text),
            "access log fields": [
                f"{event}: {field}"
                for event in ("request", "stream")
                for field in gateway.wait_for_log(event=event)
            ],
        }
        return {part: sorted(set(names)) for part, names in found.items()}


def _commands(command, name):
    yield name
    for parameter in command.params:
        if parameter.param_type_name == "option":
            yield from (f"{name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _config_keys():
    for path, key in every_key().items():
        name = ".".join(map(str, path)).replace(".0", "[]")
        yield name
        for form in key.get("anyOf", [key]):
            yield from (f"{name}: {value}" for value in form.get("enum", ()))


def _annotations():
    """Those in Karmada. The samples in objects-*.yaml hold those on members."""
    yield from (*annotations.ENROLMENT, annotations.ROUTE_URL, annotations.ROUTE_SINCE)
    yield from (annotations.ADDED_CAS, annotations.CA_ADDED_AT, annotations.ENROLL_LABEL)
    yield from (f"{name} sets {'.'.join(key)}" for name, key in annotations.SETTINGS.items())


def _keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from _keys(inner, f"{path}.{key}")


def _metrics(text):
    for family in text_string_to_metric_families(text):
        yield f"{family.name} ({family.type})"
        for sample in family.samples:
            yield from (f"{sample.name} by {label}" for label in sample.labels)


@contextlib.contextmanager
def _busy_gateway(folder):
    """One that has had each kind of traffic, so that few keys are null and few metrics empty."""
    member = Member(
        Authority(folder), answer=lambda r: WATCHING if "watch" in r.target else VERSION
    )
    nowhere = f"https://127.0.0.1:{free_port()}"
    karmada = {
        "clusters": [{"name": "k", "cluster": {"server": nowhere}}],
        "users": [{"name": "k", "user": {"token": "t"}}],
        "contexts": [{"name": "k", "context": {"cluster": "k", "user": "k"}}],
    }
    (folder / "karmada.config").write_text(json.dumps(karmada))
    config = {
        "listeners": [{}, {"mode": "stream", "cluster": "etcd"}],
        "clusters": [
            member.cluster(),
            member.cluster("etcd"),
            member.cluster("gone", server=nowhere),
        ],
        "karmada": {"kubeconfig": folder / "karmada.config"},
    }
    gateway = Gateway(folder / "gateway", config)
    with contextlib.ExitStack() as stack:
        stack.callback(member.stop)
        stack.callback(gateway.kill)
        gateway.start().request("gone", "GET", "/version")
        gateway.request("m", "GET", "/version")
        with contextlib.closing(connect(gateway.ports[1], gateway.ca_file)) as stream:
            stream.ask("GET", "/version")
        member.wires[-1].close()
        watch = stack.enter_context(contextlib.closing(connect(gateway.port, gateway.ca_file)))
        watch.send(head("GET", "/clusters/m/api/v1/pods?watch=1"))
        watch.read_head()
        yield gateway


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(surface(Path(folder)), indent=1))
