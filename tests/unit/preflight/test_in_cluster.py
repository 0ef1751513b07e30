import pytest

from gateway.kube.translate.kinds import endpoint_slice, ingress
from gateway.preflight.in_cluster import suggestions
from gateway.preflight.manifests import Manifest
from tests.unit.translate.current_objects import cron_job, deployment, new

RBAC = "rbac.authorization.k8s.io/v1"
ACCOUNT = {"kind": "ServiceAccount", "name": "operator", "namespace": "shop"}
OPERATOR = deployment(serviceAccountName="operator")


def role(kind="ClusterRole", labels=None, **rule):
    watch = {"apiGroups": ["networking.k8s.io"], "resources": ["ingresses"], "verbs": ["watch"]}
    return new(RBAC, kind, rules=[watch | rule]) | {"metadata": {"name": "r", "labels": labels}}


def binding(subject=ACCOUNT, kind="ClusterRole", name="r"):
    return new(RBAC, "RoleBinding", roleRef={"kind": kind, "name": name}, subjects=[subject])


def annotated(obj, value):
    return obj | {"metadata": {"name": "shop", "annotations": {"skewgate/in-cluster": value}}}


def suggested(*objects):
    manifests = [
        Manifest("", each["apiVersion"], each["kind"], each["metadata"]["name"], "", each)
        for each in objects
    ]
    found = suggestions(manifests, "shop", [ingress.KIND, endpoint_slice.KIND])
    return {manifest.kind: text for manifest, text in found.items()}


AGGREGATE = new(
    RBAC,
    "ClusterRole",
    "all",
    aggregationRule={"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]},
)
IN_TEMPLATE = deployment(serviceAccountName="operator")
IN_TEMPLATE["spec"]["template"] = annotated(IN_TEMPLATE["spec"]["template"], "true")


@pytest.mark.parametrize(
    ("objects", "kinds"),
    [
        ([role(), binding(), OPERATOR, cron_job()], ["Deployment"]),
        ([role("Role"), binding(kind="Role"), OPERATOR], ["Deployment"]),
        ([role(labels={"a": "b"}), AGGREGATE, binding(name="all"), OPERATOR], ["Deployment"]),
        (
            [role(), binding({"kind": "Group", "name": "system:serviceaccounts:shop"}), cron_job()],
            ["CronJob"],
        ),
        ([role(), binding(ACCOUNT | {"namespace": "other"}), OPERATOR], ["ClusterRole"]),
        ([role(labels={"rbac.authorization.k8s.io/aggregate-to-view": "true"})], []),
        ([role(verbs=["get"]), binding(), OPERATOR], []),
        ([role(apiGroups=["extensions"]), binding(), OPERATOR], []),
        ([role(verbs="watch", resources=None), binding({"name": []}), OPERATOR], []),
        ([role(), binding(), annotated(OPERATOR, "true")], []),
        ([role(), binding(), annotated(OPERATOR, "false")], []),
        ([role(), binding(), IN_TEMPLATE], []),
    ],
)
def test_the_annotation_is_suggested_for_whatever_has_the_role(objects, kinds):
    assert list(suggested(*objects)) == kinds


def test_a_suggestion_names_every_kind_that_a_wildcard_covers():
    everything = role(apiGroups=["*"], resources=["*"], verbs=["*"])
    text = suggested(everything, binding(), OPERATOR)["Deployment"]
    assert "discovery.k8s.io/v1 EndpointSlice, networking.k8s.io/v1 Ingress," in text
