"""The examples, commands, links and defaults in the docs are true."""

import re
import shlex
import tomllib
from pathlib import Path
from urllib.parse import unquote

import pytest
import typer
import yaml

from gateway.cli.app import build_app
from gateway.text import nearest
from tests.unit.config.keys import SCHEMA, every_key
from tests.unit.config.samples import load_sample
from tools import rule_table

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = (ROOT / "docs/reference/configuration.md").read_text()
ARCHITECTURE = (ROOT / "docs" / "architecture.md").read_text()
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:^|[;(|&]|\$ )\s*(?:\w+=\S+ +)*(?:\S*bin/)?skewgate +(?=[a-z-])(.*)")
CLI = typer.main.get_command(build_app())


def blocks(*languages):
    for page in PAGES:
        text = page.read_text()
        for match in FENCE.finditer(text):
            if match[2] in languages:
                line = text.count("\n", 0, match.start()) + 1
                yield f"{page.name}:{line}", re.sub(f"(?m)^{match[1]}", "", match[3])


def as_config(fragment):
    """A whole config around a fragment. None for manifests, Helm values and the like."""
    cluster = {"name": "m", "server": "m.example"}
    if isinstance(fragment, list):
        fragment = {"clusters" if "name" in fragment[0] else "listeners": fragment}
    if "apiVersion" in fragment:
        return None
    if isinstance(fragment.get("config"), dict):  # the chart's values hold a config
        return fragment["config"]
    if any(nearest(key, SCHEMA["properties"], cutoff=0.85) for key in fragment):
        return fragment
    if fragment.keys() <= SCHEMA["$defs"]["Cluster"]["properties"].keys():
        listener = {"tls": {"clientCAFile": "ca.crt"}}
        return {"listeners": [listener], "clusters": [cluster | fragment]}
    return None


def configs():
    for place, text in blocks("yaml", "yml"):
        for fragment in yaml.load_all(text, yaml.BaseLoader):
            if fragment and (config := as_config(fragment)):
                yield pytest.param(config, id=place)


def command_lines():
    for place, text in blocks("", "sh", "bash", "shell", "console"):
        for line in text.replace("\\\n", " ").splitlines():
            if match := COMMAND.search(line):
                words = shlex.shlex(match[1], posix=True, punctuation_chars=True)
                words.whitespace_split = True
                yield pytest.param(list(until_operator(words)), id=place)


def until_operator(words):
    for word in words:
        if word and word[0] in "();<>|&":
            return
        yield "1" if word.startswith("$") else word  # a value that suits most options


def parse(arguments):
    """Raises what the real command would for its usage, and runs nothing."""
    command = CLI
    while arguments and arguments[0] in getattr(command, "commands", {}):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    if not {"--help", "--version"} & set(arguments):
        assert not hasattr(command, "commands"), f"no such command: {arguments}"
        command.make_context(command.name, arguments)


def anchors(page):
    headings = re.findall(r"(?m)^#+ +(.*)", FENCE.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("config", list(configs()))
def test_a_config_in_the_docs_loads(config, tmp_path):
    loaded = load_sample(config, tmp_path)
    assert len(loaded.config.clusters) == len(config.get("clusters", ()))


@pytest.mark.parametrize("arguments", list(command_lines()))
def test_a_command_in_the_docs_parses(arguments):
    parse(arguments)


@pytest.mark.parametrize("arguments", [["serve", "--conf", "c"], ["ca", "turn"], ["bench"]])
def test_a_wrong_command_would_be_noticed(arguments):
    with pytest.raises(Exception, match=r"(?i)no such|missing"):
        parse(arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", prose):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or target.suffix != ".md" or anchor in anchors(target), link


def test_the_reference_has_every_key_with_its_default():
    prefixes = {
        "Top level": "",
        "Limits on callers": "",
        "Listeners": "listeners[].",
        "Clusters": "clusters[].",
    }
    documented = {}
    for section in REFERENCE.split("\n## "):
        if (prefix := prefixes.get(section.partition("\n")[0])) is not None:
            for keys, default in re.findall(r"(?m)^\| (`.*?) \|(.*?)\|", section):
                for key in re.findall("`(.*?)`", keys):
                    documented[prefix + key] = default.strip(" `")

    def written(default):
        if isinstance(default, list):
            return f"[{', '.join(default)}]"
        return str(default).lower() if isinstance(default, bool) else str(default)

    assert documented == {
        ".".join(map(str, path)).replace(".0", "[]"): written(key.get("default", ""))
        for path, key in every_key().items()
        if path[0] != "clusterDefaults"
    }


def test_the_reference_has_every_command():
    assert [name for name in CLI.commands if f"\n| `{name}` |" not in REFERENCE] == []


def test_the_package_tables_are_the_import_linters_layers():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    layers = [layer.split(" | ") for each in contracts["contracts"] for layer in each["layers"]]
    section = ARCHITECTURE.partition("\n## Packages")[2].partition("\n## ")[0]
    rows = re.findall(r"(?m)^\| (`.*?) \|", section)
    assert [re.findall("`(.*?)`", row) for row in rows] == layers
    packages = {each.parent.name for each in (ROOT / "gateway").glob("*/__init__.py")}
    assert packages <= {name for layer in layers for name in layer}


def test_the_files_that_the_architecture_names_exist():
    paths = re.findall(r"`([\w/]+/\w+\.py)`", ARCHITECTURE)
    folders = (ROOT, ROOT / "gateway", ROOT / "gateway/kube/translate", ROOT / "tests")
    assert paths
    assert [path for path in paths if not any((each / path).exists() for each in folders)] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[2:] if f"]({page.relative_to(ROOT)}) |" not in readme] == []


def test_the_table_of_rules_is_current():
    assert rule_table.PAGE.read_text() == rule_table.page(), "run python -m tools.rule_table"
