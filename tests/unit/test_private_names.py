"""We overwrite a few private names of libraries. After a rename there, ours would do nothing."""

import ast
import importlib.util
import re
import sys
from pathlib import Path

import pytest

MODULES = {
    path: list(ast.walk(ast.parse(path.read_text())))
    for path in (Path(__file__).parents[2] / "gateway").rglob("*.py")
}


def is_private(name):
    return isinstance(name, str) and re.fullmatch(r"_[a-z]\w+", name)


def written(nodes):
    """Attributes that are assigned, methods that are defined, and constants for setattr."""
    for node in nodes:
        match node:
            case ast.Attribute(ctx=ast.Store()):
                yield node.attr
            case ast.ClassDef():
                methods = (each for each in node.body if isinstance(each, ast.FunctionDef))
                yield from (each.name for each in methods if not each.decorator_list)
            case ast.Assign(value=ast.Constant(text)):
                yield text


def read(nodes):
    for node in nodes:
        match node:
            case ast.Attribute(value=ast.Call(func=ast.Name("super"))):
                pass
            case ast.Attribute(ctx=ast.Load()):
                yield node.attr


def libraries(nodes):
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    return {each.partition(".")[0] for each in modules} - {"gateway", *sys.stdlib_module_names}


def library_reads(library, name):
    (folder,) = importlib.util.find_spec(library).submodule_search_locations
    use = re.compile(rf"""[."']{name}\b(?! *=[^=])""")
    sources = (path for path in Path(folder).rglob("*") if path.suffix in (".py", ".pyx"))
    return any(use.search(path.read_text()) for path in sources)


READ_BY_US = {name for nodes in MODULES.values() for name in read(nodes)}
# What we write and never read is there for a library to read.
OVERWRITTEN = [
    pytest.param(name, libraries(nodes), id=f"{path.parent.name}/{path.name}:{name}")
    for path, nodes in sorted(MODULES.items())
    for name in sorted(set(filter(is_private, written(nodes))) - READ_BY_US)
    if libraries(nodes)
]


@pytest.mark.parametrize(("name", "candidates"), OVERWRITTEN)
def test_a_library_still_reads_each_private_name_that_we_overwrite(name, candidates):
    assert any(library_reads(library, name) for library in candidates)


def test_the_search_finds_each_way_to_overwrite_and_notices_a_rename():
    found = {each.values[0] for each in OVERWRITTEN}
    assert {
        "_initialize_content_length",
        "_open_streams",
        "_aiofastnet_force_fallback_ssl",
    } <= found
    assert not library_reads("jh2", "_initialize_content")
