"""Our reading of YAML, patches and protobuf, and our table of types, against a real Kubernetes."""

import base64
import json

import pytest

from gateway.kube.codec.documents import Malformed
from gateway.kube.codec.media_types import JSON_PATCH, PROTOBUF, STRATEGIC_PATCH, YAML
from gateway.kube.codec.patches import json_patch
from gateway.kube.codec.yaml_bodies import load_yaml
from gateway.kube.schema import current, protobuf
from gateway.kube.schema.field_types import type_mismatches
from gateway.kube.schema.member import read_schemas
from gateway.kube.schema.strategic import strategic_patch
from tests.e2e.comparing import without_zeros

REFUSED = "refused"


@pytest.fixture(scope="module")
def server(lab):
    return lab.member("1.34")


@pytest.fixture(scope="module")
def namespace(server):
    return server.new_namespace()


def outcome(compute):
    try:
        return compute()
    except Malformed:
        return REFUSED


SCALARS = """
    y Y n N yes No on OFF true tRUE ~ null Null nULL "y" 'no'
    0 -0 00 +1 0644 0o644 0O644 -0o17 08 0_1 1_000 _1 0x1F 0X1f -0x1 0x 0b11 -0b11 0b2
    1e3 1E3 1.0 1. .5 -.5 1.5e-3 1e999 1.2.3 . + .inf -.Inf .nan .Nan 9223372036854775807
    0xFFFFFFFFFFFFFFFFF 12:30 1:2:3.5 2024-01-02 2024-01-02T03:04:05Z = <<
""".split()  # noqa: SIM905
DOCUMENTS = [
    *(f"{scalar}\n" for scalar in SCALARS),
    "1\n---\n",
    "1\n...\n",
    "1\n---\nkind: Other\n",
    "1\n---\n[\n",
    "!!str 1",
    "!!int '1'",
    "!!int x",
    "!!float 1",
    "!!bool y",
    "!!binary aGk=",
    "!custom 1",
    "|\n    y\n",
    "{y: 1, 0x10: 2, 1.5: 3, 2024-01-02: 4}",
    "{~: 1}",
    "{[a]: 1}",
    "[&a {k: 1, m: 1}, {k: 2, <<: *a, m: 2}]",
    "[&a {k: 1}, &b {k: 2, m: 2}, {<<: [*a, *b]}]",
    "{<<: 1}",
    "{'<<': {k: 1}}",
    "*nowhere",
    "[1",
]


@pytest.mark.parametrize("text", DOCUMENTS)
def test_yaml_means_what_it_means_to_kubernetes(server, namespace, text):
    body = f"---\nmetadata: {{name: any}}\nrevision: 1\ndata:\n  value: {text}".encode()
    path = f"/apis/apps/v1/namespaces/{namespace}/controllerrevisions?dryRun=All"
    reply = server.request("POST", path, body, headers={"Content-Type": YAML})
    assert reply.status in (201, 400), reply.text
    theirs = reply.json()["data"] if reply.status == 201 else REFUSED
    ours = outcome(lambda: load_yaml(body)["data"])
    assert json.dumps(ours, sort_keys=True) == json.dumps(theirs, sort_keys=True)


@pytest.fixture(scope="module")
def template(server, namespace):
    """The path of a PodTemplate, and the object."""
    pod = {
        "hostPID": True,
        "priority": 1,
        "securityContext": {"runAsUser": 1},
        "nodeSelector": {"a/b": "1", "c": "2"},
        "tolerations": [{"key": key, "operator": "Exists"} for key in "abc"],
        "volumes": [{"name": "data", "emptyDir": {}}],
        "containers": [
            {"name": name, "image": "x", "env": [{"name": each} for each in "AB"]} for name in "ab"
        ],
    }
    path = f"/api/v1/namespaces/{namespace}/podtemplates"
    return f"{path}/t", server.create(path, {"metadata": {"name": "t"}, "template": {"spec": pod}})


def patched_by(server, path, patch, media_type):
    reply = server.request(
        "PATCH", f"{path}?dryRun=All", patch, headers={"Content-Type": media_type}
    )
    return without_zeros(reply.json()["template"]) if reply.status == 200 else REFUSED


def operation(op, path, **rest):
    if "source" in rest:
        rest["from"] = "/template/spec" + rest.pop("source")
    return {"op": op, "path": f"/template/spec{path}", **rest}


NEW = {"key": "new", "operator": "Exists"}
INDEXES = ["0", "2", "3", "4", "-", "-1", "-3", "-4", "-5", "01", "+1", "-0", "x", "", "1.0"]
OPERATIONS = [
    *(
        operation(op, f"/tolerations/{at}", value=NEW)
        for op in ("add", "replace")
        for at in INDEXES
    ),
    *(operation("remove", f"/tolerations/{at}") for at in INDEXES),
    operation("replace", "/containers/-1/env/-2/name", value="Z"),
    operation("move", "/tolerations/-1", source="/tolerations/0"),
    operation("copy", "/tolerations/0", source="/tolerations/-1"),
    operation("copy", "/hostPID", source="/absent"),
    operation("move", "/hostPID", source="/absent"),
    operation("move", "/nodeSelector/x", source="/nodeSelector"),
    operation("replace", "/hostname", value="absent-before"),
    operation("replace", "/hostPID"),
    operation("add", "/affinity/nodeAffinity", value={}),
    operation("add", "/hostPID/x", value=1),
    operation("remove", "/absent"),
    operation("remove", "/nodeSelector/a~1b"),
    operation("remove", "/nodeSelector/a/b"),
    *(operation("test", "/priority", value=value) for value in (1, 1.0, True, "1", None)),
    operation("test", "/absent", value=None),
    operation("test", "/absent", value=""),
    operation("test", "/tolerations/-1", value={"operator": "Exists", "key": "c"}),
    operation("append", "/hostPID"),
    {"op": "remove", "path": "ignored/template/spec/hostPID"},
    {"op": "add", "path": "", "value": {}},
    {"op": "remove", "path": 1},
    {"op": "remove"},
]


@pytest.mark.parametrize("step", OPERATIONS, ids=lambda step: " ".join(map(str, step.values())))
def test_a_json_patch_does_what_it_does_in_kubernetes(server, template, step):
    path, stored = template
    ours = outcome(lambda: without_zeros(json_patch(stored, [step])["template"]))
    assert ours == patched_by(server, path, [step], JSON_PATCH)


DELETE, REPLACE = {"$patch": "delete"}, {"$patch": "replace"}


def of_container(**fields):
    return {"containers": [{"name": "a", **fields}]}


STRATEGIC = [
    {"affinity": DELETE},
    {"affinity": {"nodeAffinity": DELETE}},
    {"affinity": REPLACE | {"nodeAffinity": {}}},
    {"affinity": {"$patch": "other"}},
    {"affinity": {"nodeAffinity": None}},
    {"securityContext": DELETE},
    {"nodeSelector": REPLACE | {"x": "y"}},
    {"nodeSelector": {"$patch": "merge"}},
    {"nodeSelector": {"a/b": None, "absent": None}},
    {"imagePullSecrets": [DELETE | {"name": "absent"}, {"name": "new"}]},
    {"imagePullSecrets": [REPLACE, {"name": "new"}]},
    {"imagePullSecrets": [{"name": "twice"}, {"name": "twice"}]},
    {"tolerations": [NEW]},
    {
        "volumes": [
            {"name": "data", "$retainKeys": ["name", "nfs"], "nfs": {"server": "s", "path": "/"}}
        ]
    },
    {"volumes": [{"name": "data", "$retainKeys": ["name"], "emptyDir": {}}]},
    of_container(securityContext=DELETE),
    of_container(env=[DELETE | {"name": "absent"}]),
    of_container(env=[DELETE]),
    of_container(env=[{"value": "nameless"}]),
    of_container(env=[REPLACE | {"name": "dropped"}, {"name": "C"}]),
    of_container(env=[{"$patch": "merge", "name": "A"}]),
    of_container(env=[DELETE | {"name": "A"}, {"name": "A", "value": "again"}]),
    of_container(**{"$setElementOrder/env": [{"name": "B"}, {"name": "A"}]}),
    of_container(**{"$setElementOrder/env": [{"name": "B"}], "env": [{"name": "C"}]}),
    of_container(**{"$setElementOrder/ports": [{"containerPort": 1}]}),
]


@pytest.mark.parametrize("change", STRATEGIC, ids=json.dumps)
def test_a_strategic_patch_does_what_it_does_in_kubernetes(server, template, change):
    path, stored = template
    patch, schema = {"template": {"spec": change}}, current.schema("v1", "PodTemplate")
    ours = outcome(lambda: without_zeros(strategic_patch(stored, patch, schema)["template"]))
    assert ours == patched_by(server, path, patch, STRATEGIC_PATCH)


PROPERTIES = {
    "size": {"type": "number", "maximum": 2.5, "minimum": 0, "default": 1},
    "list": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}},
    "map": {"type": "object", "additionalProperties": {"type": "integer"}},
    "open": {"type": "object", "additionalProperties": True},
}
CRD = {
    "metadata": {"name": "wires.codec.example.com"},
    "spec": {
        "group": "codec.example.com",
        "scope": "Cluster",
        "names": {"plural": "wires", "kind": "Wire"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": PROPERTIES}},
            }
        ],
    },
}
UNUSUAL_TYPES = {
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions": CRD,
    "/api/v1/namespaces/default/secrets": {"data": {"a": base64.b64encode(b"\xff").decode()}},
    "/apis/apps/v1/namespaces/default/controllerrevisions": {"revision": 1, "data": {"a": [1]}},
    "/apis/coordination.k8s.io/v1/namespaces/default/leases": {
        "spec": {"renewTime": "2026-01-02T03:04:05.000600Z"}
    },
    "/apis/authorization.k8s.io/v1/subjectaccessreviews": {
        "metadata": {},
        "spec": {"user": "u", "extra": {"a": ["b", "c"]}, "resourceAttributes": {"verb": "get"}},
    },
}


def assert_read_alike(wire, obj):
    ours = protobuf.decode(wire, obj["kind"])
    for each in (ours, obj):  # these hold the time, or are made anew for each dry run
        for name in ("uid", "creationTimestamp", "managedFields"):
            each["metadata"].pop(name, None)
    assert without_zeros(ours) == without_zeros(obj)
    assert type_mismatches(obj, obj["kind"], obj["apiVersion"]) == []


@pytest.mark.parametrize("path", UNUSUAL_TYPES)
def test_protobuf_of_unusual_types_reads_as_their_json(server, path):
    body = {"metadata": {"name": "unusual"}} | UNUSUAL_TYPES[path]
    wire = server.request("POST", f"{path}?dryRun=All", body, headers={"Accept": PROTOBUF})
    assert_read_alike(wire.body, server.create(f"{path}?dryRun=All", body))


@pytest.mark.parametrize(
    "path",
    [
        "/api/v1/namespaces/default",
        "/apis/apiregistration.k8s.io/v1/apiservices/v1.apps",
        "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations/workload-low",
        "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:discovery",
        "/apis/scheduling.k8s.io/v1/priorityclasses/system-node-critical",
    ],
)
def test_protobuf_of_a_servers_own_objects_reads_as_their_json(server, path):
    wire = server.request("GET", path, headers={"Accept": PROTOBUF})
    assert_read_alike(wire.body, server.request("GET", path).json())


# Kinds and fields that Kubernetes has deleted, with no later version.
GONE_KINDS = {"PodSecurityPolicy", "ReplicationControllerDummy"}
GONE_FIELDS = {
    "ObjectMeta.initializers",
    "ManagedFieldsEntry.fields",
    "ObjectMeta.clusterName",
    "EventSeries.state",
    "ServiceSpec.ipFamily",
}


def differences(members, ours, seen):
    for name, field in members.fields.items():
        place = f"{members.type_name}.{name}"
        if place in seen or place in GONE_FIELDS:
            continue
        seen.add(place)
        known = ours.fields.get(name)
        if known is None or (known.is_list, bool(known.values)) != (
            field.is_list,
            bool(field.values),
        ):
            yield place
        elif field.is_list and field.merge_key not in ("", known.merge_key):
            yield f"the merge key of {place}"
        else:
            yield from differences(field.values or field, known.values or known, seen)


@pytest.mark.parametrize("release", ["1.15", "1.16", "1.34"])
def test_the_table_has_the_resources_and_fields_of_a_real_server(lab, release):
    member = lab.member(release)
    schemas = read_schemas(member.request("GET", "/openapi/v2").json())
    groups = member.request("GET", "/apis").json()["groups"]
    paths = [
        f"/apis/{version['groupVersion']}"
        for group in groups
        if group["name"] in current.groups()
        for version in group["versions"]
    ]
    assert len(paths) > 15
    for path in ["/api/v1", *paths]:
        listing = member.request("GET", path).json()
        for entry in listing["resources"]:
            if "/" in entry["name"] or entry["kind"] in {*GONE_KINDS, "Binding"}:
                continue
            known = current.resource(listing["groupVersion"], entry["name"])
            assert (known.kind, known.namespaced) == (entry["kind"], entry["namespaced"])
            members = schemas.by_kind[known.api_version, known.kind]
            assert list(differences(members, known.schema, set())) == []
