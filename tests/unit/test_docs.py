"""The examples, commands, links and defaults in the docs are true."""

import re
import shlex
import tomllib
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pytest
import typer
import yaml

from gateway.cli.app import build_app
from gateway.karmada.model.annotations import SETTINGS
from gateway.text import nearest
from tests.unit.config.keys import SCHEMA, every_key
from tests.unit.config.samples import load_sample
from tools import rule_table

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = (ROOT / "docs/reference/configuration.md").read_text()
ARCHITECTURE = (ROOT / "docs" / "architecture.md").read_text()
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:^|[;(|&]|\$ )\s*(?:\w+=\S+ +)*(?:\S*bin/)?skewgate +(?=[a-z-])(.*)")
# The folders whose comments and messages may point at the manual.
SOURCES = ("benchmarks", "config", "gateway", "tests", "tools")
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


def every_command(command=CLI, name=""):
    if not hasattr(command, "commands"):
        return {name.strip(): command}
    nested = (every_command(each, f"{name} {key}") for key, each in command.commands.items())
    return {name: each for commands in nested for name, each in commands.items()}


def flags(command):
    return {flag for each in command.params for flag in each.opts if flag.startswith("--")}


def inline_code(page):
    return re.findall(r"`([^`]+)`", FENCE.sub("", page.read_text()))


def is_target(link, folder):
    path, _, anchor = unquote(link).partition("#")
    target = folder / path
    return target.exists() and (not anchor or target.suffix != ".md" or anchor in anchors(target))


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
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)", prose)
    links = [page.name + link if link.startswith("#") else link for link in links]
    assert [link for link in links if not is_target(link, page.parent)] == []


@pytest.mark.parametrize("link", ["docs/gone.md", "README.md#gone"])
def test_a_wrong_link_would_be_noticed(link):
    assert not is_target(link, ROOT)


def test_the_pages_that_the_source_names_exist():
    files = (path for folder in SOURCES for path in (ROOT / folder).rglob("*.*"))
    texts = (
        path.read_text()
        for path in files
        if path.suffix in (".py", ".yaml", ".txt", ".sh", ".tpl") and path != Path(__file__)
    )
    links = {link for text in texts for link in re.findall(r"docs/[\w/]+\.md(?:#[\w-]+)?", text)}
    assert links
    assert [link for link in links if not is_target(link, ROOT)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_command_in_a_sentence_has_the_flags_that_it_shows(page):
    """Such a command may leave out required flags and its group: `enroll --needed`."""
    commands, wrong = every_command(), []
    for code in inline_code(page):
        name = " ".join(takewhile(str.isalpha, code.removeprefix("skewgate ").split()))
        meant = [each for key, each in commands.items() if f" {key}".endswith(f" {name}")]
        shown = set(re.findall(r"--[\w-]+", code)) - {"--help", "--version"}
        if meant:
            wrong += [code] * all(shown - flags(each) for each in meant)
        elif code.startswith("skewgate ") and name and name.split()[0] not in CLI.commands:
            wrong.append(code)
    assert wrong == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_and_modules_that_a_page_names_exist(page):
    text = page.read_text()
    paths = re.findall(r"(?<![\w./-])((?:config|gateway|tests|tools|benchmarks)/[\w./-]*\w)", text)
    modules = [name.replace(".", "/") for name in re.findall(r"python -m ([\w.]+)", text)]
    paths += [name if (ROOT / name).is_dir() else f"{name}.py" for name in modules]
    found = {path for path in paths for top in (ROOT, ROOT / "gateway") if (top / path).exists()}
    assert set(paths) - found == set()


def test_the_reference_has_every_annotation_that_sets_a_key():
    assert [name for name in SETTINGS if f"`{name}`" not in REFERENCE] == []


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


def test_the_reference_has_every_command_with_its_flags():
    table = REFERENCE.partition("| Command | Does | Flags |")[2].partition("\n\n")[0]
    rows = re.findall(r"(?m)^\| `(.*?)` \|.*\|(.*)\|$", table)
    documented = {name: set(re.findall("`(.*?)`", listed)) for name, listed in rows}
    assert documented == {name: flags(each) for name, each in every_command().items()}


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
    readme = (ROOT / "README.md").read_text()
    unlisted = [page for page in PAGES if f"]({page.relative_to(ROOT)})" not in readme]
    assert unlisted == [ROOT / "README.md"]


def test_the_table_of_rules_is_current():
    assert rule_table.PAGE.read_text() == rule_table.page(), "run python -m tools.rule_table"
