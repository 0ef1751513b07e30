import io
import json
import sys
from pathlib import Path

import pytest

from gateway.errors import UsageError
from gateway.preflight.manifests import read_manifests

A = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
B = "apiVersion: v1\nkind: Secret\nmetadata: {name: b, namespace: n1}\n"
AS_JSON = [
    {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}},
    {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b", "namespace": "n1"}},
]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content):
        Path("m.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_manifests([Path("m.yaml")])

    return read


@pytest.mark.parametrize(
    "content",
    [
        f"{A}---\n{B}",
        f"# Source: chart\n---\n{A}--- # next\n\n---\n# only a comment\n---\n{B}...\n---",
        f"{A}---\n{B}".replace("\n", "\r\n").encode("utf-8-sig"),
        f"{A}---\n{B}".encode("utf-16"),
        "".join(json.dumps(each, indent="\t") for each in AS_JSON),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": AS_JSON}),
    ],
    ids=["plain", "helm", "windows", "powershell", "jq", "list"],
)
def test_every_way_to_save_two_objects_reads_the_same(read, content):
    assert [each.body for each in read(content)] == AS_JSON


def test_an_object_knows_its_line(read):
    assert [each.source for each in read(f"{A}---\n\n{B}")] == ["m.yaml:1", "m.yaml:6"]


def test_a_separator_inside_a_value_splits_nothing(read):
    (manifest,) = read(f"{A}data:\n  script: |\n    ---\n    text\n")
    assert manifest.body["data"] == {"script": "---\ntext\n"}


def test_a_folder_is_read_in_order_with_its_subfolders_but_no_hidden_ones(tmp_path):
    for name, text in {"z.yml": A, "sub/b.YAML": B, ".github/ci.yaml": "on: x", "n.md": ""}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert [each.name for each in read_manifests([tmp_path])] == ["b", "a"]


def test_a_hidden_file_counts_if_it_is_a_manifest(tmp_path):
    (tmp_path / ".extra.yaml").write_text(A)
    (tmp_path / ".gitlab-ci.yml").write_text("stages: [test]")
    assert [each.name for each in read_manifests([tmp_path])] == ["a"]


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(A.encode())))
    assert [each.source for each in read_manifests([Path("-"), Path("-")])] == ["stdin:1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{A}---\n{B}data:\n\tpassword: s3cret\n", r"m.yaml:5: it is not valid YAML at line 9"),
        (A + "data:\n  {{- toYaml .Values | nindent 2 }}\n", "render the chart first"),
        ("replicas: 3\n", "m.yaml:1: it lacks a valid apiVersion or kind"),
        ("apiVersion: ../v1\nkind: Pod\n", "lacks a valid apiVersion"),
        (f"{A}---{B}", "m.yaml:4: only a comment may follow"),
        (f"{A}...\n{B}", "m.yaml:5: kubectl would ignore"),
        ("{}\n{}\n{".replace("{}", json.dumps(AS_JSON[0])), "m.yaml:3: it is not valid JSON"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {name: 007}", "metadata.name .* quote it"),
        (f"{A}items: 3\n", "takes this ConfigMap for a list"),
        ('{"a":' * 600 + "1" + "}" * 600, "m.yaml:1: it cannot be written as JSON"),
        ("just words\n", "not a Kubernetes object"),
        ("apiVersion: v1\nkind: Pod\n", "this Pod has no metadata.name"),
        ("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", "build it first"),
        ("# nothing\n", "there is no object to check"),
        (b"\x89PNG\xff", "is not text"),
    ],
)
def test_what_is_no_manifest_is_refused_with_its_place(read, content, message):
    with pytest.raises(UsageError, match=message) as caught:
        read(content)
    assert "s3cret" not in str(caught.value)
