"""Fuzz the translator's parsers: python -m tests.fuzz.fuzz_translate [SECONDS]

Each target may raise Malformed and nothing else. Keep what fails as a unit test.
"""

import contextlib
import gzip
import json
import sys
import time
from copy import deepcopy
from itertools import permutations

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateway.config.translate import Translate
from gateway.http.compression import Pieces
from gateway.kube.codec.documents import Malformed, dump
from gateway.kube.codec.patches import json_patch, merge_patch
from gateway.kube.codec.streams import ListRewriter, SectionRewriter, WatchRewriter
from gateway.kube.codec.wire import text_field
from gateway.kube.codec.yaml_bodies import load_yaml
from gateway.kube.schema import current, protobuf
from gateway.kube.schema.field_types import type_mismatches
from gateway.kube.schema.member import read_schemas
from gateway.kube.schema.model import ANYTHING, Schema
from gateway.kube.schema.strategic import strategic_patch
from gateway.kube.translate.advertise import discovery
from gateway.kube.translate.advertise.additions import AddedKind, describe
from gateway.kube.translate.kinds import KINDS
from gateway.kube.translate.member.added_versions import AddedVersions
from gateway.kube.translate.member.catalog import Catalog
from gateway.kube.translate.objects.view import View
from tests.unit.translate import converting, manifests, schemas
from tests.unit.translate.strategies import objects

fuzz = settings(
    max_examples=300, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

WORDS = """
    a name items spec status metadata annotations service port topology selector matchExpressions
    $patch replace delete $retainKeys $setElementOrder/a $deleteFromPrimitiveList/a versions
    resources resource version cronjobs batch v1beta1 carried.skewgate.io/spec.rules #1 f:spec
    moved.skewgate.io/endpoints moved.skewgate.io/spec.ingressClassName f:carried.skewgate.io/
"""
words = st.sampled_from(WORDS.split())
values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.text(max_size=3) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=12,
)
documents = st.dictionaries(words, values, max_size=4)


@st.composite
def damaged_bytes(draw, originals):
    data = draw(originals)
    for _ in range(draw(st.integers(0, 2))):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + draw(st.binary(max_size=2)) + data[at + draw(st.integers(0, 2)) :]
    return data


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers(inner)


def damage(obj, data):
    for _ in range(data.draw(st.integers(0, 3))):
        places = list(containers(obj))
        place = places[data.draw(st.integers(0, len(places) - 1))]
        if isinstance(place, list):
            place.append(data.draw(values))
        else:
            place[data.draw(st.sampled_from([*place, "a"]) | words)] = data.draw(values)
    return obj


def feed(rewriter, data, size):
    pieces = [rewriter.feed(data[at : at + size]) for at in range(0, len(data), size)]
    return b"".join(pieces) + rewriter.close()


@fuzz
@given(damaged_bytes(documents.map(dump)), st.integers(1, 40), st.booleans())
def splitting_agrees_with_a_whole_parse(data, size, as_list):
    rewriter = (ListRewriter if as_list else SectionRewriter)(lambda *part: None)
    try:
        expected = json.loads(data.decode())
    except ValueError:
        expected = None
    try:
        result = json.loads(feed(rewriter, data, size))
    except Malformed:
        result = None
    assert result == (expected if isinstance(expected, dict) else None)


@fuzz
@given(damaged_bytes(st.lists(documents.map(dump)).map(b"\n".join)), st.integers(1, 40))
def watch_framing(data, size):
    with contextlib.suppress(Malformed):
        lines = feed(WatchRewriter(lambda event: None), data, size).splitlines()
        events = [json.loads(line) for line in data.split(b"\n") if line.strip()]
        assert [json.loads(line) for line in lines] == events


@fuzz
@given(damaged_bytes(st.binary().map(lambda data: gzip.compress(data, mtime=0))))
def inflating(data):
    with contextlib.suppress(Malformed):
        pieces = Pieces(gzipped=True)
        inflated = b"".join(pieces.split(data))
        pieces.close()
        assert inflated == gzip.decompress(data)


numbers = st.integers(1, 15)
messages = st.recursive(
    st.builds(lambda number, value: bytes([number << 3]) + value, numbers, st.binary(max_size=10)),
    lambda inner: st.builds(
        lambda number, parts: text_field(number, *parts),
        numbers,
        st.lists(inner, max_size=3),
    ),
)


@fuzz
@given(st.sampled_from(current.resources()), damaged_bytes(messages))
def protobuf_bodies(built_in, raw):
    body = protobuf.MAGIC + text_field(2, raw)
    with contextlib.suppress(Malformed):
        obj = protobuf.decode(body, built_in.kind, built_in.api_version)
        type_mismatches(obj, built_in.kind, built_in.api_version)
        dump(obj)


YAML = "a|: |- |\n|  |&x |*x|<<: |[|]|{|}|, |? |0x|0b_|1:2|.nan|!!int |!!float |!!bool |!!omap "
MORE_YAML = ["0o7", "1e", "y", "---", "!!binary "]


@fuzz
@given(st.lists(st.sampled_from([*YAML.split("|"), *MORE_YAML])).map("".join))
def yaml_bodies(text):
    with contextlib.suppress(Malformed):
        dump(load_yaml(text.encode()))


pointers = (
    st.lists(st.sampled_from(["/a", "/0", "/-", "/-1", "/~", "/²", "/", "x"])).map("".join) | values
)
operations = st.fixed_dictionaries(
    {"op": st.sampled_from(["add", "copy", "move", "remove", "replace", "test"]) | values},
    optional={"path": pointers, "from": pointers, "value": values},
)
MERGING = Schema(fields={"a": Schema(is_list=True, patch_strategy="merge", merge_key="name")})


@fuzz
@given(documents, documents, st.lists(operations, max_size=3))
def patches_leave_their_input_alone(obj, patch, operations):
    before = deepcopy([obj, patch, operations])
    merge_patch(obj, patch)
    with contextlib.suppress(Malformed):
        json_patch(obj, operations)
    with contextlib.suppress(Malformed):
        strategic_patch(obj, patch, MERGING, frozenset())
    assert [obj, patch, operations] == before


VIEWS = [View(kind, *pair) for kind in KINDS for pair in permutations(kind.api_versions, 2)]
SCHEMAS = [ANYTHING, schemas.INGRESS_1_16, schemas.SLICE_1_18, schemas.CRON_JOB_1_18]


@fuzz
@given(st.sampled_from(VIEWS), st.sampled_from(SCHEMAS), st.data())
def conversions_take_anything(view, schema, data):
    written = deepcopy(data.draw(objects(view.kind.name, view.asked)))
    owned = {"f:metadata": {"f:annotations": {}}, "f:spec": {"f:backend": {}, "f:rules": {}}}
    written["metadata"]["managedFields"] = [{"apiVersion": view.asked, "fieldsV1": owned}]
    converting.refusal_of(view, damage(written, data))
    stored, _ = converting.store(view, written, schema)
    dump(converting.read(view, damage(stored, data)))


@fuzz
@given(st.data())
def discovery_takes_anything(data):
    resource = {"resource": manifests.KIND["CronJob"].resource, "responseKind": {"version": "v"}}
    versions = [{"version": "v1beta1", "resources": [resource]}]
    document = {"items": [{"metadata": {"name": "batch"}, "versions": versions}]}
    discovery.extend_aggregated(
        damage(document, data), AddedVersions(Translate(emulate="both"), Catalog(None, 0))
    )


@fuzz
@given(st.data())
def openapi_takes_anything(data):
    kinds = [{"group": "batch", "version": "v1beta1", "kind": "CronJob"}]
    name = "io.k8s.api.batch.v1beta1.CronJob"
    properties = {"spec": {"$ref": f"#/definitions/{name}"}, "a": {"items": {}, "description": ""}}
    cron_job = {
        "properties": properties,
        "required": ["spec"],
        "x-kubernetes-group-version-kind": kinds,
    }
    added = (AddedKind(current.resource("batch/v1", "cronjobs"), "batch/v1beta1"),)
    describe(read_schemas({"definitions": damage({name: cron_job}, data)}), added, True)


TARGETS = [
    splitting_agrees_with_a_whole_parse,
    watch_framing,
    inflating,
    protobuf_bodies,
    yaml_bodies,
    patches_leave_their_input_alone,
    conversions_take_anything,
    discovery_takes_anything,
    openapi_takes_anything,
]

if __name__ == "__main__":
    deadline = time.monotonic() + float(sys.argv[1] if len(sys.argv) > 1 else 60)
    rounds = 0
    while time.monotonic() < deadline:
        for target in TARGETS:
            target()
        rounds += 1
    print(f"{rounds * fuzz.max_examples} examples for each of {len(TARGETS)} targets: no failure")
