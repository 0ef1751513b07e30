"""Small valid objects of each translated kind."""

import base64

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gateway.kube.schema import current
from gateway.kube.translate.kinds import KINDS

KIND = {kind.name: kind for kind in KINDS}
EXTENSIONS = "extensions/v1beta1"
CRD_V1 = "apiextensions.k8s.io/v1"
CRD_V1BETA1 = "apiextensions.k8s.io/v1beta1"
INGRESS_V1 = "networking.k8s.io/v1"
INGRESS_V1BETA1 = "networking.k8s.io/v1beta1"


def collection(kind, api_version, namespace="default"):
    resource = KIND[kind].resource
    namespaced = current.resource(KIND[kind].api_versions[0], resource).namespaced
    return f"/apis/{api_version}{f'/namespaces/{namespace}' * namespaced}/{resource}"


def manifest(kind, api_version, name, **content):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **content}


def ingress(name="shop", api_version=INGRESS_V1, **spec):
    if api_version == INGRESS_V1:
        by_number = {"service": {"name": "web", "port": {"number": 80}}}
        by_name = {"service": {"name": "cart", "port": {"name": "http"}}}
        default = {"defaultBackend": by_number}
    else:
        by_name = {"serviceName": "cart", "servicePort": "http"}
        default = {"backend": {"serviceName": "web", "servicePort": 80}}
    paths = [{"path": "/cart", "pathType": "Prefix", "backend": by_name}]
    rules = [{"host": "shop.example", "http": {"paths": paths}}]
    spec = {"ingressClassName": "nginx", **default, "rules": rules, **spec}
    return manifest("Ingress", api_version, name, spec=spec)


def ingress_class(name, api_version=INGRESS_V1):
    parameters = {"kind": "Settings", "name": "edge", "scope": "Cluster"}
    spec = {"controller": "example.com/edge", "parameters": parameters}
    return manifest("IngressClass", api_version, name, spec=spec)


def cron_job(name="report", api_version="batch/v1", job=None, **spec):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "report:1"}]}
    template = {"spec": {"template": {"spec": pod}, **(job or {})}}
    spec = {"schedule": "0 3 * * *", "jobTemplate": template, **spec}
    return manifest("CronJob", api_version, name, spec=spec)


def budget(name="web", api_version="policy/v1", **spec):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}, **spec}
    return manifest("PodDisruptionBudget", api_version, name, spec=spec)


def autoscaler(name="web", api_version="autoscaling/v2", **spec):
    cpu = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 60}}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "maxReplicas": 5,
        "metrics": [{"type": "Resource", "resource": cpu}],
        **spec,
    }
    return manifest("HorizontalPodAutoscaler", api_version, name, spec=spec)


def endpoint_slice(name="web", api_version="discovery.k8s.io/v1", **endpoint):
    place = {"zone": "west", "nodeName": "node-1"}
    if api_version.endswith("beta1"):
        place = {
            "topology": {"topology.kubernetes.io/zone": "west", "kubernetes.io/hostname": "node-1"}
        }
    endpoints = [{"addresses": ["10.0.0.1"], "conditions": {"ready": True}, **place, **endpoint}]
    return manifest("EndpointSlice", api_version, name, addressType="IPv4", endpoints=endpoints)


def runtime_class(name, api_version="node.k8s.io/v1", **content):
    return manifest("RuntimeClass", api_version, name, handler="runsc", **content)


def workload(kind="Deployment", api_version=EXTENSIONS, name="web", **spec):
    """With a selector only in the versions that require one."""
    pod = {"containers": [{"name": "main", "image": "web:1"}]}
    spec = {"template": {"metadata": {"labels": {"app": "web"}}, "spec": pod}, **spec}
    if not api_version.endswith("beta1"):
        spec.setdefault("selector", {"matchLabels": {"app": "web"}})
    if kind == "StatefulSet":
        spec["serviceName"] = "web"
    return manifest(kind, api_version, name, spec=spec)


def definition(group, api_version=CRD_V1BETA1, schema=None, **spec):
    """A CRD of the kind Widget, in one version."""
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        **spec,
    }
    if api_version == CRD_V1:
        version = {"name": "v1", "served": True, "storage": True}
        version["schema"] = {"openAPIV3Schema": schema or {"type": "object"}}
        spec = {"versions": [version], **spec}
    else:
        spec = {"version": "v1", **spec}
        if schema:
            spec["validation"] = {"openAPIV3Schema": schema}
    return manifest("CustomResourceDefinition", api_version, f"widgets.{group}", spec=spec)


def webhook(name="check.example.com", **fields):
    """It has no rules, so it is never called."""
    service = {"namespace": "default", "name": "check"}
    return {"name": name, "clientConfig": {"service": service}, **fields}


def certificate_request(subject="CN=someone", dns_name=None):
    """The value of a CertificateSigningRequest's spec.request."""
    builder = x509.CertificateSigningRequestBuilder(x509.Name.from_rfc4514_string(subject))
    if dns_name:
        builder = builder.add_extension(
            x509.SubjectAlternativeName([x509.DNSName(dns_name)]), False
        )
    request = builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    return base64.b64encode(request.public_bytes(serialization.Encoding.PEM)).decode()
