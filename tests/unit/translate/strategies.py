"""Hypothesis strategies for valid objects of each kind and version, as real servers take them."""

from functools import partial

from hypothesis import strategies as st

from tests.unit.translate.manifests import (
    CRD_V1,
    EXTENSIONS,
    INGRESS_V1,
    certificate_request,
    cron_job,
    webhook,
    workload,
)


def some(required=None, **optional):
    return st.fixed_dictionaries(required or {}, optional=optional)


def one_of(*values):
    return st.sampled_from(values)


def few(elements, at_least=1):
    return st.lists(elements, min_size=at_least, max_size=3)


words = one_of("web", "api", "edge-1")
ports = st.integers(1, 65535)
labels = st.dictionaries(one_of("app", "example.com/tier"), words, min_size=1)
resource_reference = some({"kind": st.just("Bucket"), "name": words}, apiGroup=st.just("a.example"))


def _ingress(api_version):
    path_type = {"pathType": one_of("Exact", "Prefix", "ImplementationSpecific")}
    if api_version == INGRESS_V1:
        port = some({"number": ports}) | some({"name": words})
        service = some({"service": some({"name": words, "port": port})})
        default, required, optional = "defaultBackend", path_type, {}
    else:
        service = some({"serviceName": words, "servicePort": ports | words})
        default, required, optional = "backend", {}, path_type
    backend = service | some({"resource": resource_reference})
    path = some({"path": one_of("/", "/a", "/a/b"), "backend": backend, **required}, **optional)
    host = one_of("a.example", "*.b.example")
    rule = some(host=host, http=some({"paths": few(path)}))
    rest = {"ingressClassName": words, "tls": few(some(hosts=few(host), secretName=words))}
    spec = some({"rules": few(rule)}, **{default: backend}, **rest) | some({default: backend})
    return some({"spec": spec})


def _ingress_class(api_version):
    spec = some({"controller": st.just("example.com/edge")}, parameters=resource_reference)
    return some({"spec": spec})


def _cron_job(api_version):
    job = some(backoffLimit=st.integers(0, 9), ttlSecondsAfterFinished=st.integers(0, 99))
    spec = some(
        suspend=st.booleans(),
        concurrencyPolicy=one_of("Allow", "Forbid", "Replace"),
        successfulJobsHistoryLimit=st.integers(0, 5),
        startingDeadlineSeconds=st.integers(0, 2**40),
    )
    return st.builds(lambda job, spec: {"spec": cron_job(job=job, **spec)["spec"]}, job, spec)


def _budget(api_version):
    expression = some({"key": words, "operator": one_of("In", "NotIn"), "values": few(words)})
    empty = one_of({}, {"matchLabels": {}}, {"matchExpressions": []})
    selector = empty | some(matchLabels=labels, matchExpressions=few(expression))
    amount = st.integers(0, 5) | st.just("50%")
    spec = some({"minAvailable": amount}, selector=selector) | some(
        {"maxUnavailable": amount, "selector": selector}
    )
    return some({"spec": spec})


def _autoscaler(api_version):
    target = some({"type": st.just("AverageValue"), "averageValue": one_of("100m", "1Gi", "3")})
    named = some({"name": words}, selector=some({"matchLabels": labels}))
    thing = some({"kind": st.just("Deployment"), "name": words}, apiVersion=st.just("apps/v1"))
    sources = {
        "Resource": {"name": one_of("cpu", "memory")},
        "Pods": {"metric": named},
        "External": {"metric": named},
        "Object": {"metric": named, "describedObject": thing},
    }
    sources = {name: {"target": target, **fields} for name, fields in sources.items()}
    sources["Object"]["target"] = st.just({"type": "Value", "value": "5"})  # as v2beta1 requires
    if api_version.endswith("v2beta1"):
        amount, selector = one_of("100m", "3"), some({"matchLabels": labels})
        sources = {
            "Resource": {"name": st.just("cpu"), "targetAverageUtilization": st.integers(1, 99)},
            "Pods": {"metricName": words, "selector": selector, "targetAverageValue": amount},
            "External": {"metricName": words, "metricSelector": selector, "targetValue": amount},
            "Object": {"metricName": words, "target": thing, "targetValue": amount},
        }
    metric = st.one_of(
        some({"type": st.just(name), name.lower(): some(fields)})
        for name, fields in sources.items()
    )
    policy = some(
        {"type": one_of("Pods", "Percent"), "value": ports, "periodSeconds": st.integers(1, 1800)}
    )
    rules = some(stabilizationWindowSeconds=st.integers(0, 3600), policies=few(policy))
    spec = some(
        {"scaleTargetRef": thing, "maxReplicas": st.integers(3, 9)},
        minReplicas=st.integers(1, 3),
        metrics=few(metric),
        **{} if "beta1" in api_version else {"behavior": some(scaleUp=rules, scaleDown=rules)},
    )
    return some({"spec": spec})


def _endpoint_slice(api_version):
    keys = one_of("topology.kubernetes.io/zone", "kubernetes.io/hostname", "example.com/rack")
    place = {"topology": st.dictionaries(keys, words)} if "beta" in api_version else {"zone": words}
    endpoint = some(
        {"addresses": few(one_of("10.0.0.1", "10.0.0.2"))},
        conditions=some(ready=st.booleans()),
        hostname=words,
        nodeName=words,
        **place,
    )
    return some(
        {"addressType": st.just("IPv4"), "endpoints": few(endpoint)},
        ports=st.lists(some(name=words, port=ports, protocol=one_of("TCP", "UDP")), max_size=1),
    )


def _runtime_class(api_version):
    toleration = some({"key": words, "operator": st.just("Exists")}, effect=st.just("NoSchedule"))
    return some(
        {"handler": words},
        overhead=some({"podFixed": some({"cpu": one_of("250m", "1")})}),
        scheduling=some(nodeSelector=labels, tolerations=st.lists(toleration, max_size=1)),
    )


def _workload(kind, api_version):
    rolling = some(maxSurge=one_of(2, "50%"), maxUnavailable=one_of(0, 3))
    on_delete = some({"type": one_of("OnDelete", "RollingUpdate")})
    history = {"revisionHistoryLimit": st.integers(0, 5)}
    optional = {
        "Deployment": {
            "strategy": some(rollingUpdate=rolling) | st.just({"type": "Recreate"}),
            "progressDeadlineSeconds": st.just(90),
            **history,
        },
        "DaemonSet": {"updateStrategy": on_delete, **history},
        "ReplicaSet": {"replicas": st.integers(0, 3)},
        "StatefulSet": {"updateStrategy": on_delete, **history},
    }[kind]
    if kind == "Deployment" and api_version.endswith("beta1"):
        optional["rollbackTo"] = some(revision=st.integers(1, 3))
    if (kind, api_version) == ("DaemonSet", EXTENSIONS):
        optional["templateGeneration"] = st.integers(1, 3)
    expression = {"key": "app", "operator": "Exists"}
    spec = some(selector=st.just({"matchExpressions": [expression]}), **optional)
    return some({"spec": spec.map(lambda spec: workload(kind, api_version, **spec)["spec"])})


def _definition(api_version):
    """Without its group, which has to be unique."""
    is_v1 = api_version == CRD_V1
    sizes = one_of("integer", "string").map(lambda name: {"size": {"type": name}})
    schema = some({"openAPIV3Schema": some({"type": st.just("object"), "properties": sizes})})
    path = {"jsonPath" if is_v1 else "JSONPath": ".size"}
    shared = {
        "subresources": st.just({"status": {}}),
        "additionalPrinterColumns": st.just([{"name": "Size", "type": "string", **path}]),
    }
    first = {"name": st.just("v1"), "served": st.just(True), "storage": st.just(True)}
    second = {"name": st.just("v2"), "served": st.just(False), "storage": st.just(False)}
    names = {"names": st.just({"kind": "Widget", "plural": "widgets"})}
    client = webhook()["clientConfig"]
    if is_v1:
        versions = st.tuples(
            *(some({**each, "schema": schema}, **shared) for each in (first, second))
        )
        hook = {"clientConfig": client, "conversionReviewVersions": ["v1beta1"]}
        spec = some(
            {**names, "scope": one_of("Cluster", "Namespaced"), "versions": versions.map(list)},
            conversion=st.just({"strategy": "Webhook", "webhook": hook}),
        )
    else:
        pruned = {"validation": schema, "preserveUnknownFields": st.just(False)}
        spec = some({**names, "version": st.just("v1")}, validation=schema, **shared) | some(
            {**names, **pruned, "versions": st.tuples(some(first), some(second)).map(list)},
            conversion=st.just({"strategy": "Webhook", "webhookClientConfig": client}),
            **shared,
        )
    return some({"spec": spec})


def _webhooks(api_version):
    required = {"admissionReviewVersions": st.just(["v1", "v1beta1"])}
    required["sideEffects"] = one_of("None", "NoneOnDryRun")
    optional = {"failurePolicy": one_of("Fail", "Ignore"), "timeoutSeconds": st.just(5)}
    fields = some(**required, **optional) if "beta" in api_version else some(required, **optional)
    return some({"webhooks": fields.map(lambda fields: [webhook(**fields)])})


def _signing_request(api_version):
    node, usages = "CN=system:node:a,O=system:nodes", ["digital signature", "key encipherment"]
    client = {"request": certificate_request(node), "usages": [*usages, "client auth"]}
    server = {"request": certificate_request(node, "a.example"), "usages": [*usages, "server auth"]}
    signer = {"signerName": "example.com/signer"}
    without_signer = [client, server] if "beta" in api_version else []
    return some({"spec": one_of(client | signer, *without_signer)})


def _priority_level(api_version):
    is_assured = api_version.endswith(("v1beta1", "v1beta2"))
    # A member without v1 cannot store no shares. In the beta versions 0 stands for the default.
    shares = one_of(1, 30, 500) if api_version.endswith("/v1") else one_of(0, 1, 500)
    queue = some(
        {"type": st.just("Queue"), "queuing": some(queues=st.just(16), handSize=one_of(1, 4))}
    )
    limited = some(
        {"limitResponse": st.just({"type": "Reject"}) | queue},
        **{"assuredConcurrencyShares" if is_assured else "nominalConcurrencyShares": shares},
        **{} if is_assured else {"lendablePercent": one_of(0, 50), "borrowingLimitPercent": ports},
    )
    return some({"spec": some({"type": st.just("Limited"), "limited": limited})})


def _flow_schema(api_version):
    subject = some({"kind": st.just("Group"), "group": some({"name": words})})
    rule = {"verbs": ["get"], "nonResourceURLs": ["/healthz"]}
    spec = some(
        {"priorityLevelConfiguration": st.just({"name": "workload-low"})},
        matchingPrecedence=one_of(0, 9000),
        distinguisherMethod=some({"type": one_of("ByUser", "ByNamespace")}),
        rules=few(some({"subjects": few(subject), "nonResourceRules": st.just([rule])})),
    )
    return some({"spec": spec})


def _access_review(api_version):
    groups = few(one_of("system:masters", "system:authenticated", "web"))
    spec = some(
        {"user": words, "resourceAttributes": st.just(_PODS)},
        extra=some(scopes=few(words)),
        uid=words,
        **{"group" if "beta" in api_version else "groups": groups},
    )
    return some({"spec": spec})


def _token_review(api_version):
    return some({"spec": some({"token": one_of("viewer-token", "wrong")})})


def _fixed(**content):
    """For a kind whose versions differ in nothing that a second example could show."""
    return lambda api_version: st.just(content)


_NOW = "2024-02-29T03:00:00.000000Z"
_PODS = {"verb": "get", "resource": "pods", "namespace": "default"}
_RULES = _fixed(rules=[{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]}])
_BINDING = _fixed(
    roleRef={"kind": "ClusterRole", "name": "none"},
    subjects=[
        {"kind": "User", "name": "a"},
        {"kind": "ServiceAccount", "name": "b", "namespace": "c"},
    ],
)

_CONTENT = {
    **{
        kind: partial(_workload, kind)
        for kind in ("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet")
    },
    "APIService": _fixed(spec={"version": "v1", "groupPriorityMinimum": 100, "versionPriority": 5}),
    "CertificateSigningRequest": _signing_request,
    "ClusterRole": _RULES,
    "ClusterRoleBinding": _BINDING,
    "CSIDriver": _fixed(spec={"attachRequired": False}),
    "CustomResourceDefinition": _definition,
    "Event": _fixed(
        eventTime=_NOW,
        series={"count": 2, "lastObservedTime": _NOW},
        regarding={"kind": "Pod", "namespace": "default", "name": "web"},
        reportingController="example.com/a",
        reportingInstance="a-1",
        action="Pull",
        reason="Pulled",
        type="Normal",
    ),
    "FlowSchema": _flow_schema,
    "LocalSubjectAccessReview": _access_review,
    "PriorityLevelConfiguration": _priority_level,
    "SelfSubjectAccessReview": _fixed(spec={"resourceAttributes": _PODS}),
    "SelfSubjectRulesReview": _fixed(spec={"namespace": "default"}),
    "SubjectAccessReview": _access_review,
    "TokenReview": _token_review,
    "Lease": _fixed(spec={"holderIdentity": "a", "renewTime": _NOW}),
    "MutatingWebhookConfiguration": _webhooks,
    "NetworkPolicy": _fixed(spec={"podSelector": {}, "egress": [{"ports": [{"port": 53}]}]}),
    "PriorityClass": _fixed(value=5),
    "Role": _RULES,
    "RoleBinding": _BINDING,
    "StorageClass": _fixed(provisioner="example.com/disk"),
    "ValidatingWebhookConfiguration": _webhooks,
    "Ingress": _ingress,
    "IngressClass": _ingress_class,
    "CronJob": _cron_job,
    "PodDisruptionBudget": _budget,
    "HorizontalPodAutoscaler": _autoscaler,
    "EndpointSlice": _endpoint_slice,
    "RuntimeClass": _runtime_class,
}


def objects(kind, api_version):
    envelope = {"apiVersion": api_version, "kind": kind, "metadata": {"generateName": "any-"}}
    return _CONTENT[kind](api_version).map(lambda content: envelope | content)


@st.composite
def cron_job_patches(draw):
    """For a CronJob whose container has the variables A to D, with a volume and two finalizers."""
    names = draw(st.lists(one_of(*"ABCDEF"), unique=True))
    deleted = [name for name in names if draw(st.booleans())]
    written = [name for name in names if name not in deleted]
    container = {"name": "main", **draw(some(args=few(words), workingDir=st.none() | words))}
    container["env"] = [{"name": name, "value": "new"} for name in written]
    if written and draw(st.booleans()):
        # After a deletion, where Kubernetes puts elements that the order leaves out is an accident.
        unchanged = draw(st.lists(one_of(*"ABCD"), unique=True, min_size=4 if deleted else 0))
        order = [name for name in unchanged if name not in names] + written
        container["$setElementOrder/env"] = [{"name": name} for name in order]
        container["env"] += [{"name": name, "$patch": "delete"} for name in deleted]
    elif written and draw(st.booleans()):
        container["env"].append({"$patch": "replace"})
    else:
        container["env"] += [{"name": name, "$patch": "delete"} for name in deleted]

    pod = {"containers": [container]}
    if draw(st.booleans()):
        secret = {"secretName": "key", "defaultMode": 256}
        pod["volumes"] = [{"name": "data", "secret": secret, "$retainKeys": ["name", "secret"]}]
    metadata = draw(
        one_of(
            {},
            {"finalizers": ["example.com/c"]},
            {"$deleteFromPrimitiveList/finalizers": ["example.com/a"]},
            {"$setElementOrder/finalizers": ["example.com/b", "example.com/a"]},
        )
    )
    return {"metadata": metadata, "spec": {"jobTemplate": {"spec": {"template": {"spec": pod}}}}}
