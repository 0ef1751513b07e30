"""Writes of a Deployment to a real member, one at a time, as a controller makes them."""

import contextlib
import http.client
import json
from dataclasses import dataclass

from benchmarks.stage import HEADERS, Subject
from benchmarks.work import Sample, Work
from gateway.bench.cpu import CpuMeter
from gateway.errors import CommandError
from tests.lab.client import client_context

PATH = "/apis/apps/v1/namespaces/default/deployments"
BODY_BYTES = 5000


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


def deployment(name: str, **pod_fields: object) -> bytes:
    """BODY_BYTES of JSON. Without `pod_fields`, it has no field that Kubernetes 1.16 lacks."""
    labels, annotations = {"app": name}, {"padding": ""}
    pod = {
        "containers": [_container(each, 8080 + n) for n, each in enumerate(("web", "api", "log"))],
        "volumes": [{"name": "config", "configMap": {"name": name}}],
        **pod_fields,
    }
    document = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {
            "replicas": 3,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }
    annotations["padding"] = "x" * (BODY_BYTES - len(json.dumps(document)))
    return json.dumps(document).encode()


@dataclass(frozen=True)
class DeploymentWrites(Work):
    """Microseconds of the proxy's CPU for each PUT."""

    writes: int = 50

    def measure(self, subject: Subject, seconds: float) -> Sample:
        assert subject.pid
        context, name = client_context(subject.ca_file), f"shop-{subject.port}"
        connection = http.client.HTTPSConnection("127.0.0.1", subject.port, context=context)

        def write(method: str, path: str, body: bytes, *expected: int) -> None:
            headers = HEADERS | {"Content-Type": "application/json"}
            connection.request(method, subject.prefix + path, body, headers)
            response = connection.getresponse()
            text = response.read()
            if response.status not in expected:
                raise CommandError(f"{method} got {response.status}, not {expected}: {text[:300]}")

        with contextlib.closing(connection):
            # A row that compares two settings is worthless unless they took effect.
            too_new = deployment("too-new", hostUsers=False)
            write("POST", f"{PATH}?dryRun=All", too_new, 422 if subject.setup.translate else 201)
            body = deployment(name)
            write("POST", PATH, body, 201, 409)
            write("PUT", f"{PATH}/{name}", body, 200)
            meter = CpuMeter(subject.pid)
            for _ in range(self.writes):
                write("PUT", f"{PATH}/{name}", body, 200)
            if (cpu := meter.seconds()) is None:
                raise CommandError("a process of the proxy ended")
        return Sample(cpu * 1e6 / self.writes)
