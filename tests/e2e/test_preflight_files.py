"""preflight finds in a file what the real kubectl finds, or gives an error."""

import json
import random
import re
from collections import Counter, defaultdict

import yaml

from gateway.errors import UsageError
from gateway.preflight.manifests import read_manifests
from tests.lab.kubectl import Kubectl

FILES = 600
BOM = "\ufeff"
USUAL_JOINS = [
    "---\n",
    "---\n",
    "\n---\n\n",
    "--- # next\n",
    "---# next\n",
    "---\t\n",
    "...\n---\n",
]
ODD_JOINS = [
    *("", "\n", ",\n", "...\n", "# words\n", "null\n", "---", "--- ", "----\n", " ---\n"),
    *("---\n---\n", "---\n---# next\n", "---\nnull\n---\n", "--- !!map\n", "%YAML 1.1\n---\n"),
    *(BOM, f"---\n{BOM}", f"{BOM}---\n", f"---\n{BOM}---\n", f"---\n\n{BOM}"),
]
# For errors that kubectl --local does not give, or gives with no file's name.
OTHER_REASONS = re.compile("would ignore|byte order mark|valid apiVersion|list in a list")
VALUES = ["80.0", "1e3", "0.5", '"---"', '"\\u00e9"', "null", "[]"]


def as_list(draw, objects, depth=0):
    kind = draw.choice(["List", "List", "WidgetList", "Bundle"])
    if kind == "WidgetList":
        left_out = draw.choice([("apiVersion", "kind"), ("apiVersion", "kind"), ("kind",), ()])
        objects = [{k: v for k, v in each.items() if k not in left_out} for each in objects]
    if not depth and draw.random() < 0.1:
        objects = [as_list(draw, objects[:1], 1), *objects[1:]]
    return {"apiVersion": "v1", "kind": kind, "items": objects}


def document(draw, name):
    def widget(suffix=""):
        metadata = {"name": name + suffix, "labels": {"seen": "before"}}
        return {"apiVersion": "v1", "kind": "Widget", "metadata": metadata, "value": "VALUE"}

    value = widget() if draw.random() < 0.7 else as_list(draw, [widget("a"), widget("b")])
    text = draw.choice(
        [
            yaml.safe_dump(value),
            yaml.safe_dump(value) + "script: |\n  ---\n  text\n",
            yaml.safe_dump(value, default_flow_style=True),
            json.dumps(value) + "\n",
            json.dumps(value, indent="\t") + "\n",
        ]
    )
    return re.sub(r'"?VALUE"?', lambda _: draw.choice(VALUES), text)


def file_contents(draw, name):
    def join(usual):
        return draw.choice(usual if draw.random() < 0.7 else ODD_JOINS)

    text = join(["", "", "---\n", "# Source: chart\n---\n"]) + document(draw, f"{name}-0")
    for number in range(draw.randrange(3)):
        text += join(USUAL_JOINS) + document(draw, f"{name}-{number + 1}")
    text += join([""])
    if draw.random() < 0.1:
        text = text[: -draw.randrange(1, 4)]
    text = text.replace("\n", draw.choice(["\n", "\n", "\r\n"]))
    return text.encode(draw.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"]))


def read(path):
    try:
        return [each.body for each in read_manifests([path])], ""
    except UsageError as error:
        return [], str(error)


def as_json(objects):
    """80.0 and 80 are equal in Python, and not to an API server."""
    return json.dumps(objects, sort_keys=True)


def test_generated_files_read_as_in_kubectl(tmp_path):
    (folder := tmp_path / "files").mkdir()
    draw = random.Random(1)
    paths = [folder / f"f{number}.yaml" for number in range(FILES)]
    for path in paths:
        path.write_bytes(file_contents(draw, path.stem))

    # One run for all: with --local it needs no server, and goes on after a file's error.
    kubectl = Kubectl(tmp_path, "https://127.0.0.1:1", paths[0])
    relabel = ("label", "--local", "--overwrite", "seen=before", "-o", "jsonpath={@}{'\\n'}")
    done = kubectl.run(*relabel, "-f", folder, check=False)
    theirs = defaultdict(list)
    for line in done.stdout.splitlines():
        theirs[re.search(r'"name":"(f\d+)', line)[1]].append(json.loads(line))
    refused = set(re.findall(r"(f\d+)\.yaml", done.stderr))

    assert "is not a list" in done.stderr  # about a list in a list, and it names no file

    outcomes = Counter()
    for path in paths:
        ours, error = read(path)
        if error:
            assert path.stem in refused or OTHER_REASONS.search(error), (error, path.read_bytes())
        else:
            assert path.stem not in refused, path.read_bytes()
            assert as_json(ours) == as_json(theirs[path.stem]), path.read_bytes()
        outcomes["error" if error else "same"] += 1
    assert min(outcomes["same"], outcomes["error"]) > FILES / 3
