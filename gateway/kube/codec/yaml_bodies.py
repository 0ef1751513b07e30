"""YAML request bodies, read as an API server reads them."""

from typing import Any

import yaml

from gateway.kube.codec.documents import MAX_DEPTH, MAX_VALUES, Malformed, dump, load, too_deep


class _Loader(yaml.CSafeLoader):
    """Makes JSON's types only, as an API server does."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        return {_key_text(key): value for key, value in mapping.items()}


def _key_text(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


for _tag in ("timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: str(node.value))


def _number(loader: _Loader, node: Any) -> Any:
    """To an API server 12:30 is text. PyYAML reads it in base 60, which takes quadratic time."""
    if ":" in node.value:
        return node.value
    return yaml.CSafeLoader.yaml_constructors[node.tag](loader, node)


for _tag in ("int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _number)


def load_yaml(body: bytes) -> Any:
    """Most clients send JSON even where the media type says YAML."""
    try:
        return load(body)
    except Malformed:
        pass
    try:
        _check_yaml_size(body)
        return load(dump(yaml.load(body, _Loader)))
    except Malformed:
        raise
    except (yaml.YAMLError, ValueError, LookupError):  # the last two from scalars with odd tags
        raise Malformed("it is not valid YAML") from None


def _check_yaml_size(body: bytes) -> None:
    """Measure the document before building it: aliases can make a small one enormous."""
    size = 0
    anchored: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(body, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, size))
            anchored[event.anchor] = MAX_VALUES  # until it ends, an alias to it is a cycle
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size_before = open_collections.pop()
            anchored[anchor] = size - size_before
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = 1 + len(event.value) // 32
            size += anchored[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            size += anchored.get(event.anchor, 0)
        if len(open_collections) > MAX_DEPTH:
            raise too_deep()
        if size > MAX_VALUES:
            raise Malformed("it is too large as YAML; send it as JSON")
