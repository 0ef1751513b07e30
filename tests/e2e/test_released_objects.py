"""What release 0.2.0 stored on members opens whole, and an upgrade of the gateway rolls no pods."""

import copy
import json

import pytest

from tests.lab.gateway import Gateway
from tests.released.samples import TRANSLATE, Sample, load

ENTRIES = {entry["name"]: entry for entry in load("objects-0.2.0.yaml")}
LABEL = {"metadata": {"labels": {"added": "later"}}}


def pod_template(obj):
    """What the member's controllers compare. A Pod is its own template. None for other kinds."""
    if obj["kind"] == "Pod":
        return {"annotations": obj["metadata"]["annotations"], "spec": obj["spec"]}
    spec = obj.get("spec", {})
    return spec.get("jobTemplate", {}).get("spec", spec).get("template")


def content(obj):
    rest = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
    return rest | {"annotations": obj["metadata"].get("annotations", {})}


def says(whole, part):
    """Whether `whole` has all of `part`. A server adds its defaults."""
    if isinstance(part, dict):
        return all(key in whole and says(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(says, whole, part))
    return whole == part


def entries(condition):
    return [name for name, entry in ENTRIES.items() if condition(entry)]


@pytest.fixture(scope="module")
def gateway(lab, tmp_path_factory):
    members = [lab.member(release) for release in {each["member"] for each in ENTRIES.values()}]
    config = {"clusters": [each.cluster(each.name, translate=TRANSLATE) for each in members]}
    gateway = Gateway(tmp_path_factory.mktemp("gateway"), config).start()
    yield gateway
    gateway.kill()


@pytest.fixture
def planted(lab, gateway):
    samples = []

    def plant(name, release=None):
        entry = ENTRIES[name]
        samples.append(Sample(entry, lab.member(release or entry["member"]), gateway))
        samples[-1].plant()
        return samples[-1]

    yield plant
    for sample in samples:
        sample.remove()


@pytest.mark.parametrize("name", ENTRIES)
def test_it_reads_as_it_did(planted, name):
    sample = planted(name)
    assert content(sample.ask("GET")) == content(sample.entry.get("read", sample.entry["stored"]))


@pytest.mark.parametrize("name", entries(lambda entry: "read" in entry))
def test_carried_and_moved_fields_survive_being_written_back(planted, name):
    sample = planted(name)
    sample.ask("PATCH", LABEL, patch="merge-patch")
    written_back = sample.ask("PUT", sample.ask("GET"))
    assert content(written_back) == content(sample.entry["read"])
    assert says(written_back, sample.entry["sent"])


def has_stand_ins_that_can_change(entry):
    is_mutable = entry["sent"]["kind"] not in ("Pod", "Job") and entry["by"] == "create"
    return is_mutable and "read" not in entry and "adapted." in json.dumps(entry["stored"])


@pytest.mark.parametrize("name", entries(has_stand_ins_that_can_change))
def test_a_member_that_was_upgraded_gets_the_real_fields_from_the_manifest(planted, name):
    sample = planted(name, "1.34")
    planted_content = content(sample.stored())
    sample.ask("PUT", sample.ask("GET"))
    assert content(sample.stored()) == planted_content
    sample.ask("PUT", sample.entry["sent"])
    assert says(sample.stored(), sample.entry["sent"])
    assert "skewgate.io/" not in json.dumps(content(sample.stored()))


def test_a_surge_survives_a_patch_on_a_member_that_was_upgraded(planted):
    sample = planted("max-surge", "1.34")
    sample.ask("PATCH", {"spec": {"minReadySeconds": 5}}, patch="merge-patch")
    stored, sent = sample.stored(), sample.entry["sent"]
    surge = sent["spec"]["updateStrategy"]["rollingUpdate"]["maxSurge"]
    update = stored["spec"]["updateStrategy"]["rollingUpdate"]
    assert update["maxSurge"] == surge or "skewgate.io/maxSurge" in json.dumps(
        stored["metadata"]["annotations"]
    )


def write_the_manifest_again(sample):
    if sample.entry["by"] == "apply":
        sample.apply(sample.entry["sent"])
    else:
        sample.ask("PUT", sample.entry["sent"])


def patch_with_the_manifest(sample):
    """`kubectl apply` sends again each field that a read does not show."""
    sample.ask("PATCH", sample.entry["sent"], patch="strategic-merge-patch")


def write_back(sample):
    sample.ask("PUT", sample.ask("GET"))


def label_by_merge_patch(sample):
    sample.ask("PATCH", LABEL, patch="merge-patch")


def label_by_strategic_patch(sample):
    sample.ask("PATCH", LABEL, patch="strategic-merge-patch")


def label_by_json_patch(sample):
    added = {"op": "add", "path": "/metadata/labels/added", "value": "later"}
    sample.ask("PATCH", [added], patch="json-patch")


WRITES = (
    write_the_manifest_again,
    patch_with_the_manifest,
    write_back,
    label_by_merge_patch,
    label_by_strategic_patch,
    label_by_json_patch,
)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        (name, write)
        for name in entries(lambda entry: pod_template(entry["stored"]))
        for write in WRITES
    ],
)
def test_a_stored_pod_template_stays_byte_for_byte(planted, name, write):
    sample = planted(name)
    write(sample)
    assert pod_template(sample.stored()) == pod_template(sample.entry["stored"])


@pytest.mark.parametrize(
    ("name", "section", "change"),
    [
        ("emulated-apply", "spec", {"replicas": 3}),
        ("emulated-apply-secret", "data", {"pin": "NTY3OA=="}),
    ],
)
def test_a_manager_still_owns_what_it_applied(planted, name, section, change):
    sample = planted(name)
    manifest = copy.deepcopy(sample.entry["sent"])
    manifest[section] |= change
    del manifest["metadata"]["labels"]["stage"]
    sample.apply(manifest)
    stored = sample.stored()
    assert change.items() <= stored[section].items()
    assert stored["metadata"]["labels"] == {"tier": "front"}


def test_the_next_write_removes_the_digests_of_a_secrets_values(planted):
    sample = planted("emulated-apply-secret")

    def digests():
        annotations = sample.stored()["metadata"]["annotations"]
        (record,) = (json.loads(text) for key, text in annotations.items() if "applied." in key)
        return {digest for path, digest in record.items() if path.startswith(".data.")}

    assert "" not in digests()
    label_by_merge_patch(sample)
    assert digests() == {""}
