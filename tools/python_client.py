"""What the installed `kubernetes` package knows and the table of types does not."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import kubernetes.client

from gateway.kube.schema import table
from gateway.kube.schema.model import SCALARS

_SCALARS = {"bool": "bool", "datetime": "Time", "float": "number", "int": "int64", "str": "string"}
_CREATE = re.compile(r"\n    def (?=create_\w+(?<!_info)(?<!_content)\()")
_PATH = re.compile(r"resource_path='/apis?/([^']+?)(?:/namespaces/\{namespace\})?/(\w+)'")


def resources() -> Iterator[tuple[str, str, Any]]:
    """The apiVersion, plural and model of all that it can create. Its API classes load slowly."""
    for file in sorted(Path(kubernetes.client.__file__).parent.glob("api/*_v[0-9]*_api.py")):
        for method in _CREATE.split(file.read_text())[1:]:
            api_version, plural = _PATH.findall(method)[0]
            if "{" not in api_version and plural != "bindings":
                model = re.findall(r"body: (\w+)", method)[0]
                yield api_version, plural, getattr(kubernetes.client, model)


class Comparison:
    """`missing` has the fields that each type lacks, in the table's format, with no numbers."""

    def __init__(self) -> None:
        self.missing: dict[str, list[str]] = {}
        self.compared: set[str] = set()
        kinds = {(version, plural): kind for version, kind, plural, _ in table.resources()}
        for api_version, plural, model in resources():
            if (api_version, plural) not in kinds:
                raise LookupError(f"the table lacks {api_version}/{plural}: use a newer source")
            self._compare(f"{api_version}.{kinds[api_version, plural]}", model)

    def _compare(self, key: str, model: Any) -> None:
        if key in self.compared or key in SCALARS:
            return
        self.compared.add(key)
        api_version, _, type_name = key.rpartition(".")
        known = table.named_fields(key) if table.type_key(api_version, type_name) else {}
        for attribute, name in model.attribute_map.items():
            declared = model.openapi_types[attribute]
            inner = re.findall(r"\w+", declared)[-1]
            inner_model = getattr(kubernetes.client, inner, None)
            if name in known:
                inner_key = known[name].type
            else:
                own_name = re.sub(r"^\w*?V\d+((alpha|beta)\d+)?", "", inner)
                inner_key = (
                    f"{api_version}.{own_name}" if inner_model else _SCALARS.get(inner, "any")
                )
                mark = {"List": "[]", "Dict": "{}"}.get(declared.partition("[")[0], "")
                self.missing.setdefault(key, []).append(f"0={name}:{mark}{inner_key}")
            if inner_model:
                self._compare(inner_key, inner_model)
