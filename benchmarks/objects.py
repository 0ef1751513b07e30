"""Reads and writes of real objects on a real member, one at a time, as a controller makes them.

Each measures the proxy's CPU, or the API server's where there is no proxy.
"""

import contextlib
import http.client
import itertools
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.stage import HEADERS, Subject
from benchmarks.work import Sample, Work
from gateway.bench.cpu import CpuMeter
from gateway.errors import CommandError
from tests.lab.client import client_context

DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
INGRESSES = "/apis/networking.k8s.io/{}/namespaces/default/ingresses"
BODY_BYTES = 5000
MIN_OPERATIONS = 3  # in a sample

_revisions = itertools.count()


def _container(name: str, port: int) -> dict[str, object]:
    probe = {"httpGet": {"path": "/healthz", "port": "http"}, "periodSeconds": 10}
    return {
        "name": name,
        "image": f"registry.example/shop/{name}:1.4.2",
        "args": [f"--listen=:{port}", "--config=/etc/shop/config.yaml"],
        "ports": [{"name": "http", "containerPort": port, "protocol": "TCP"}],
        "env": [{"name": f"SETTING_{n}", "value": f"value-{n}"} for n in range(18)],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}},
        "livenessProbe": probe,
        "readinessProbe": probe,
        "securityContext": {"runAsNonRoot": True, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/shop", "readOnly": True}],
    }


def _deployment(name: str, containers: list[Any], **pod_fields: object) -> dict[str, Any]:
    labels = {"app": name}
    volumes = [{"name": "config", "configMap": {"name": name}}]
    pod = {"containers": containers, "volumes": volumes, **pod_fields}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": labels, "annotations": {"revision": "0" * 8}},
        "spec": {
            "replicas": 3,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


def plain_deployment(name: str, **pod_fields: object) -> dict[str, Any]:
    """BODY_BYTES of JSON. Without `pod_fields`, it has no field that an old member lacks."""
    containers = [_container(each, 8080 + n) for n, each in enumerate(("web", "api", "log"))]
    document = _deployment(name, containers, **pod_fields)
    annotations = document["metadata"]["annotations"]
    annotations["padding"] = ""
    annotations["padding"] = "x" * (BODY_BYTES - len(json.dumps(document)))
    return document


def adapted_deployment(name: str, count: int) -> dict[str, Any]:
    """Each container has a seccompProfile, which a member before 1.19 takes as an annotation."""
    profile = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    containers = [
        _container(f"part-{n}", 8080 + n) | {"securityContext": profile, "env": []}
        for n in range(count)
    ]
    return _deployment(name, containers)


def _ingress(number: int) -> dict[str, Any]:
    host = f"shop-{number}.example.com"
    paths = [
        {"path": f"/{name}", "backend": {"serviceName": name, "servicePort": 80}}
        for name in ("web", "api", "static")
    ]
    return {
        "metadata": {"name": f"shop-{number}", "labels": {"app": "shop"}},
        "spec": {
            "tls": [{"hosts": [host], "secretName": "shop"}],
            "rules": [{"host": host, "http": {"paths": paths}}],
        },
    }


class _Session:
    """Requests over one connection. An answer with another status than expected is an error."""

    def __init__(self, subject: Subject, connection: http.client.HTTPSConnection) -> None:
        self._subject, self._connection = subject, connection

    @classmethod
    @contextlib.contextmanager
    def to(cls, subject: Subject) -> Iterator["_Session"]:
        context = client_context(subject.ca_file)
        connection = http.client.HTTPSConnection(
            "127.0.0.1", subject.port, timeout=60, context=context
        )
        with contextlib.closing(connection):
            yield cls(subject, connection)

    def ask(self, method: str, path: str, document: object, *expected: int) -> bytes:
        headers = HEADERS | ({"Content-Type": "application/json"} if document else {})
        body = json.dumps(document).encode() if document else None
        self._connection.request(method, self._subject.prefix + path, body, headers)
        response = self._connection.getresponse()
        text = response.read()
        if response.status not in expected:
            raise CommandError(f"{method} got {response.status}, not {expected}: {text[:300]!r}")
        return text

    def update(self, document: dict[str, Any]) -> bytes:
        """Each one changes the object, so that the API server has to store it."""
        metadata = document["metadata"]
        metadata["annotations"]["revision"] = f"{next(_revisions):08}"
        return self.ask("PUT", f"{DEPLOYMENTS}/{metadata['name']}", document, 200)

    def cost(self, operation: Callable[[], object], seconds: float) -> float:
        """Microseconds of CPU for each time."""
        assert self._subject.pid
        meter, count = CpuMeter(self._subject.pid), 0
        until = time.monotonic() + seconds
        while count < MIN_OPERATIONS or time.monotonic() < until:
            operation()
            count += 1
        if (cpu := meter.seconds()) is None:
            raise CommandError("a process of the proxy ended")
        return cpu * 1e6 / count


@dataclass(frozen=True)
class NeedsNothing(Work):
    """Microseconds for each PUT or GET of a Deployment that the member takes as it is."""

    method: str

    def measure(self, subject: Subject, seconds: float) -> Sample:
        name = f"plain-{subject.port}"
        document = plain_deployment(name)
        with _Session.to(subject) as session:
            if subject.setup.member == "old":  # two settings are compared, so both must be in force
                too_new = plain_deployment("too-new", hostUsers=False)
                status = 422 if subject.setup.translate else 201
                session.ask("POST", f"{DEPLOYMENTS}?dryRun=All", too_new, status)
            session.ask("POST", DEPLOYMENTS, document, 201, 409)

            def operation() -> None:
                if self.method == "PUT":
                    session.update(document)
                else:
                    session.ask("GET", f"{DEPLOYMENTS}/{name}", None, 200)

            operation()
            return Sample(session.cost(operation, seconds))


@dataclass(frozen=True)
class AdaptedWrites(Work):
    """Milliseconds for each PUT. Without a proxy the member gets that body, and drops fields."""

    containers: int

    def measure(self, subject: Subject, seconds: float) -> Sample:
        document = adapted_deployment(f"adapted-{self.containers}-{subject.port}", self.containers)
        with _Session.to(subject) as session:
            session.ask("POST", DEPLOYMENTS, document, 201, 409)
            stored = json.loads(session.update(document))["spec"]["template"]["metadata"]
            adapted = [key for key in stored.get("annotations", ()) if "seccomp." in key]
            if subject.prefix and len(adapted) != self.containers:
                raise CommandError(f"{len(adapted)} of {self.containers} containers were adapted")
            return Sample(session.cost(lambda: session.update(document), seconds) / 1e3)


@dataclass(frozen=True)
class TranslatedLists(Work):
    """Milliseconds for each MB of the member's list. Without a proxy it is read as served."""

    ingresses: int = 500

    def measure(self, subject: Subject, seconds: float) -> Sample:
        count, served = 10 if subject.smoke else self.ingresses, INGRESSES.format("v1beta1")
        path = INGRESSES.format("v1") if subject.prefix else served
        with _Session.to(subject) as session:
            if (members_list := session.ask("GET", served, None, 200)).count(b'"rules"') < count:
                for number in range(count):
                    session.ask("POST", served, _ingress(number), 201, 409)
                members_list = session.ask("GET", served, None, 200)
            items = json.loads(session.ask("GET", path, None, 200))["items"]
            backend = items[-1]["spec"]["rules"][0]["http"]["paths"][0]["backend"]
            if len(items) != count or ("service" in backend) != bool(subject.prefix):
                raise CommandError("the list is not whole, or not in the version that was asked")
            cost = session.cost(lambda: session.ask("GET", path, None, 200), seconds)
        return Sample(cost / 1e3 / (len(members_list) / 1e6))
