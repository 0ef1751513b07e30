"""Small valid objects of each translated kind."""

from gateway.kube.translate.kinds import KINDS

KIND = {kind.name: kind for kind in KINDS}
INGRESS_V1 = "networking.k8s.io/v1"
INGRESS_V1BETA1 = "networking.k8s.io/v1beta1"


def collection(kind, api_version, namespace="default"):
    scope = "" if kind in ("IngressClass", "RuntimeClass") else f"/namespaces/{namespace}"
    return f"/apis/{api_version}{scope}/{KIND[kind].resource}"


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
