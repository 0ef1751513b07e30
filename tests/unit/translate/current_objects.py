"""Objects as today's manifests write them."""

import base64
from copy import deepcopy

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from gateway.kube.schema import current

LABELS = {"app": "shop"}
RUNTIME_DEFAULT = {"type": "RuntimeDefault"}
POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
SIDECAR = {"name": "proxy", "image": "proxy:1", "restartPolicy": "Always"}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
RBAC = "rbac.authorization.k8s.io"


def collection_of(obj, namespace):
    version = obj["apiVersion"]
    (resource,) = (
        each
        for each in current.resources()
        if (each.api_version, each.kind) == (version, obj["kind"])
    )
    scope = f"/namespaces/{namespace}" if resource.namespaced else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{resource.resource}"


def new(api_version, kind, name="shop", **content):
    return deepcopy(
        {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **content}
    )


def pod_spec(container=None, **fields):
    return {"containers": [{"name": "app", "image": "app:1", **(container or {})}], **fields}


def template(container=None, **fields):
    return {"metadata": {"labels": LABELS}, "spec": pod_spec(container, **fields)}


def workload(kind, pod=None, **spec):
    spec = {"selector": {"matchLabels": LABELS}, "template": pod or template(), **spec}
    return new("apps/v1", kind, spec=spec)


def deployment(container=None, **pod_fields):
    return workload("Deployment", template(container, **pod_fields))


def hardened(container=None, **pod_fields):
    return deployment(container, securityContext={"seccompProfile": RUNTIME_DEFAULT}, **pod_fields)


def job(pod=None, **spec):
    pod = pod or template()
    pod = {**pod, "spec": {**pod["spec"], "restartPolicy": "Never"}}
    return new("batch/v1", "Job", spec={"template": pod, **spec})


def cron_job(of=None, **spec):
    spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": (of or job())["spec"]}, **spec}
    return new("batch/v1", "CronJob", spec=spec)


def service(port=None, **spec):
    spec = {"selector": LABELS, "ports": [{"port": 80, **(port or {})}], **spec}
    return new("v1", "Service", spec=spec)


def network_policy(*ports):
    spec = {"podSelector": {}, "ingress": [{"ports": list(ports)}]}
    return new("networking.k8s.io/v1", "NetworkPolicy", spec=spec)


def webhooks(kind="ValidatingWebhookConfiguration", **fields):
    webhook = {
        "name": "check.shop.example",
        "clientConfig": {"url": "https://127.0.0.1:1/check"},
        "admissionReviewVersions": ["v1", "v1beta1"],
        "sideEffects": "None",
        **fields,
    }
    return new("admissionregistration.k8s.io/v1", kind, webhooks=[webhook])


def crd(size=None, **version):
    sizes = {"type": "array", "items": {"type": "integer", **(size or {})}}
    schema = {"type": "object", "properties": {"sizes": sizes}}
    first = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {
        "group": "shop.example",
        "scope": "Namespaced",
        "names": {"kind": "Shoe", "plural": "shoes"},
        "versions": [first | version],
    }
    return new(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", "shoes.shop.example", spec=spec
    )


def api_service(**spec):
    spec = {"group": "shop.example", "version": "v9", "versionPriority": 1, **spec}
    spec["groupPriorityMinimum"] = 1
    return new("apiregistration.k8s.io/v1", "APIService", "v9.shop.example", spec=spec)


def binding(kind="RoleBinding"):
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "view"}
    return new(f"{RBAC}/v1", kind, roleRef=role, subjects=[{"kind": "User", "name": "nobody"}])


def plain_objects():
    """Every kind that both 1.18 and today's Kubernetes store, with no newer field set."""
    probe = {"httpGet": {"port": 80}}
    container = {
        "ports": [{"containerPort": 80}],
        "livenessProbe": probe,
        "resources": {"limits": {"cpu": "1", "memory": "1Gi"}},
        "securityContext": {"runAsNonRoot": True},
        "volumeMounts": [{"name": "data", "mountPath": "/data", "readOnly": True}],
    }
    full = template(container, volumes=[{"name": "data", "configMap": {"name": "shop"}}])
    source = {"kind": "PersistentVolumeClaim", "name": "original"}
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"}
    backend = {"service": {"name": "shop", "port": {"number": 80}}}
    volume = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
    attached = {"attacher": "csi.example", "nodeName": "n", "source": {"persistentVolumeName": "v"}}
    claims = [{"metadata": {"name": "store"}, "spec": CLAIM}]
    endpoints = [{"addresses": [{"ip": "192.0.2.1"}], "ports": [{"port": 80}]}]
    return [
        *(workload(kind, full) for kind in ("DaemonSet", "Deployment", "ReplicaSet")),
        workload("StatefulSet", full, serviceName="shop", volumeClaimTemplates=claims),
        job(full),
        cron_job(job(full)),
        service(),
        service(type="NodePort"),
        service(type="LoadBalancer"),
        service(clusterIP="None"),
        service(clusterIP="None", selector=None),
        new("v1", "Service", spec={"type": "ExternalName", "externalName": "shop.example"}),
        network_policy({"port": 80}),
        webhooks(),
        webhooks("MutatingWebhookConfiguration"),
        crd(),
        api_service(),
        binding(),
        binding("ClusterRoleBinding"),
        new(f"{RBAC}/v1", "Role", rules=[rule]),
        new(f"{RBAC}/v1", "ClusterRole", rules=[rule]),
        new("v1", "ConfigMap", data={"a": "b"}),
        new("v1", "Endpoints", subsets=endpoints),
        new("v1", "Event", reason="Sold", involvedObject={"kind": "Pod"}),
        new("v1", "LimitRange", spec={"limits": [{"type": "Container", "max": {"cpu": "1"}}]}),
        new("v1", "Namespace"),
        new("v1", "Node", spec={"podCIDR": "192.0.2.0/24"}),
        new("v1", "PersistentVolume", spec={**volume, "hostPath": {"path": "/data"}}),
        new("v1", "PersistentVolumeClaim", spec=CLAIM),
        new("v1", "PersistentVolumeClaim", spec={**CLAIM, "dataSource": source}),
        new("v1", "Pod", spec=full["spec"]),
        new("v1", "PodTemplate", template=full),
        new("v1", "ReplicationController", spec={"template": full}),
        new("v1", "ResourceQuota", spec={"hard": {"pods": "1"}}),
        new("v1", "Secret", stringData={"a": "b"}),
        new("v1", "ServiceAccount"),
        new("apps/v1", "ControllerRevision", revision=1, data={"any": "thing"}),
        new(
            "autoscaling/v1",
            "HorizontalPodAutoscaler",
            spec={"scaleTargetRef": target, "maxReplicas": 2},
        ),
        new(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            spec={"scaleTargetRef": target, "maxReplicas": 2},
        ),
        new("certificates.k8s.io/v1", "CertificateSigningRequest", spec=_signing_request()),
        new("coordination.k8s.io/v1", "Lease", spec={"holderIdentity": "me"}),
        new(
            "discovery.k8s.io/v1",
            "EndpointSlice",
            addressType="IPv4",
            endpoints=[{"addresses": ["192.0.2.1"]}],
        ),
        new("networking.k8s.io/v1", "Ingress", spec={"defaultBackend": backend}),
        new("networking.k8s.io/v1", "IngressClass", spec={"controller": "shop.example/ingress"}),
        new("node.k8s.io/v1", "RuntimeClass", handler="runc"),
        new(
            "policy/v1",
            "PodDisruptionBudget",
            spec={"minAvailable": 1, "selector": {"matchLabels": LABELS}},
        ),
        new("scheduling.k8s.io/v1", "PriorityClass", value=7),
        new("storage.k8s.io/v1", "CSIDriver", spec={}),
        new("storage.k8s.io/v1", "CSINode", spec={"drivers": []}),
        new("storage.k8s.io/v1", "StorageClass", provisioner="csi.example"),
        new("storage.k8s.io/v1", "VolumeAttachment", spec=attached),
    ]


def _signing_request():
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "shop")])
    builder = x509.CertificateSigningRequestBuilder().subject_name(name)
    request = builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    return {
        "request": base64.b64encode(request.public_bytes(Encoding.PEM)).decode(),
        "signerName": "kubernetes.io/kube-apiserver-client",
        "usages": ["client auth"],
    }


def newer_fields():
    """For a key of the rules, an object that sets that field to a value which matters."""
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": LABELS}}
    spread = {**term, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    exits = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [3]}}
    mount = {"name": "v", "mountPath": "/v", "readOnly": True, "recursiveReadOnly": "Enabled"}
    tcp = {"tcpSocket": {"port": 80}}
    indexed = {"completionMode": "Indexed", "completions": 2}
    bundle = {"clusterTrustBundle": {"name": "roots", "path": "ca.pem"}}
    from_file = {"fileKeyRef": {"volumeName": "v", "path": "env", "key": "A"}}
    scratch = [{"name": "v", "emptyDir": {}}]

    def apart(**fields):
        required = {"requiredDuringSchedulingIgnoredDuringExecution": [term | fields]}
        return deployment(affinity={"podAntiAffinity": required})

    def stateful(**spec):
        return workload("StatefulSet", serviceName="shop", **spec)

    def pod_security(**fields):
        return deployment(securityContext=fields)

    def volume(**source):
        return deployment(volumes=[{"name": "v", **source}])

    return {
        "ConfigMap.immutable": new("v1", "ConfigMap", immutable=True),
        "Container.resizePolicy": deployment(
            {"resizePolicy": [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]}
        ),
        "Container.restartPolicy": deployment(initContainers=[SIDECAR]),
        "Container.startupProbe": deployment({"startupProbe": tcp}),
        "CronJobSpec.timeZone": cron_job(timeZone="Etc/UTC"),
        "CustomResourceDefinitionVersion.deprecated": crd(deprecated=True),
        "EnvVarSource.fileKeyRef": deployment(
            {"env": [{"name": "A", "valueFrom": from_file}]}, volumes=scratch
        ),
        "JSONSchemaProps.x-kubernetes-validations": crd(
            {"x-kubernetes-validations": [{"rule": "self > 0"}]}
        ),
        "JobSpec.backoffLimitPerIndex": job(**indexed, backoffLimitPerIndex=1),
        "JobSpec.completionMode": job(**indexed),
        "JobSpec.managedBy": job(managedBy="shop.example/queue"),
        "JobSpec.podFailurePolicy": job(podFailurePolicy={"rules": [exits]}),
        "JobSpec.podReplacementPolicy": job(podReplacementPolicy="Failed"),
        "JobSpec.suspend": job(suspend=True),
        "JobSpec.ttlSecondsAfterFinished": job(ttlSecondsAfterFinished=0),
        "Lifecycle.stopSignal": deployment(
            {"lifecycle": {"stopSignal": "SIGUSR1"}}, os={"name": "linux"}
        ),
        "LifecycleHandler.sleep": deployment({"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}),
        "NetworkPolicyPort.endPort": network_policy({"port": 80, "endPort": 82}),
        "PodAffinityTerm.matchLabelKeys": apart(matchLabelKeys=["tenant"]),
        "PodAffinityTerm.namespaceSelector": apart(namespaceSelector={}),
        "PodSecurityContext.appArmorProfile": pod_security(appArmorProfile=RUNTIME_DEFAULT),
        "PodSecurityContext.fsGroupChangePolicy": pod_security(
            fsGroupChangePolicy="OnRootMismatch"
        ),
        "PodSecurityContext.seccompProfile": hardened(),
        "PodSecurityContext.supplementalGroupsPolicy": pod_security(
            supplementalGroupsPolicy="Strict"
        ),
        "PodSpec.hostUsers": deployment(hostUsers=False),
        "PodSpec.hostnameOverride": deployment(hostnameOverride="till"),
        "PodSpec.os": deployment(os={"name": "linux"}),
        "PodSpec.preemptionPolicy": deployment(preemptionPolicy="Never"),
        "PodSpec.resources": deployment(resources={"limits": {"cpu": "1"}}),
        "PodSpec.schedulingGates": deployment(schedulingGates=[{"name": "quota"}]),
        "PodSpec.setHostnameAsFQDN": deployment(setHostnameAsFQDN=True),
        "PodSpec.topologySpreadConstraints": deployment(topologySpreadConstraints=[spread]),
        "Probe.grpc": deployment({"livenessProbe": {"grpc": {"port": 80}}}),
        "Probe.terminationGracePeriodSeconds": deployment(
            {"livenessProbe": {**tcp, "terminationGracePeriodSeconds": 5}}
        ),
        "RollingUpdateDaemonSet.maxSurge": workload(
            "DaemonSet", updateStrategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
        ),
        "RollingUpdateStatefulSetStrategy.maxUnavailable": stateful(
            updateStrategy={"rollingUpdate": {"maxUnavailable": 2}}
        ),
        "SecurityContext.procMount": deployment(
            {"securityContext": {"procMount": "Unmasked"}}, hostUsers=False
        ),
        "SecurityContext.seccompProfile": deployment(
            {"securityContext": {"seccompProfile": RUNTIME_DEFAULT}}
        ),
        "ServicePort.appProtocol": service({"appProtocol": "http"}),
        "ServiceSpec.allocateLoadBalancerNodePorts": service(
            type="LoadBalancer", allocateLoadBalancerNodePorts=False
        ),
        "ServiceSpec.internalTrafficPolicy": service(internalTrafficPolicy="Local"),
        "ServiceSpec.ipFamilyPolicy": service(ipFamilyPolicy="PreferDualStack"),
        "ServiceSpec.loadBalancerClass": service(
            type="LoadBalancer", loadBalancerClass="shop.example/internal"
        ),
        "ServiceSpec.trafficDistribution": service(trafficDistribution="PreferClose"),
        "StatefulSetSpec.minReadySeconds": stateful(minReadySeconds=5),
        "StatefulSetSpec.ordinals": stateful(ordinals={"start": 3}),
        "StatefulSetSpec.persistentVolumeClaimRetentionPolicy": stateful(
            persistentVolumeClaimRetentionPolicy={"whenDeleted": "Delete"}
        ),
        "Volume.ephemeral": volume(ephemeral={"volumeClaimTemplate": {"spec": CLAIM}}),
        "Volume.image": volume(image={"reference": "data:1"}),
        "VolumeMount.recursiveReadOnly": deployment({"volumeMounts": [mount]}, volumes=scratch),
        "VolumeProjection.clusterTrustBundle": volume(projected={"sources": [bundle]}),
        "Webhook.matchConditions": webhooks(
            matchConditions=[{"name": "all", "expression": "true"}]
        ),
    }
