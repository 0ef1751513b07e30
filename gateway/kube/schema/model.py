"""A kind's schema as a graph, built in the same way for a member and for current Kubernetes."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

SCALARS = frozenset(
    {"any", "bool", "bytes", "int32", "int64", "number", "string"}
    | {"Duration", "IntOrString", "MicroTime", "Quantity", "Strings", "Time"}
)

# In a CRD, each of these is either a JSONSchemaProps or what the rest of its name says.
UNION = "JSONSchemaPropsOr"


class Field(NamedTuple):
    """One field of a type, as a table or an OpenAPI document declares it."""

    name: str  # empty if the field is embedded
    mark: str  # "[]" for a list, "{}" for a map, "*" if zero differs from absence
    type: str  # one of SCALARS, or the key of another type
    number: int = 0
    patch_strategy: str = ""
    merge_key: str = ""
    list_keys: tuple[str, ...] = ()
    gate: str = ""
    required: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Schema:
    """One place in a kind. A list stands for its elements as well. Schemas are never changed."""

    type_name: str = "any"  # such as PodSpec, or one of SCALARS
    fields: dict[str, "Schema"] = dataclasses.field(default_factory=dict)
    values: "Schema | None" = None  # of a map
    is_list: bool = False
    alternative: str = ""  # Array, Bool or StringArray, where that may stand instead
    patch_strategy: str = ""
    merge_key: str = ""
    list_keys: tuple[str, ...] = ()  # what identifies an element in server-side apply
    gate: str = ""  # the feature gate, which only current Kubernetes' table names
    # For what others work out about the type. All its places share this, as they do `fields`.
    memo: dict[object, Any] = dataclasses.field(default_factory=dict)

    def field(self, name: str) -> "Schema | None":
        """None if there is no such field. A map or a free-form value has every field."""
        return self.fields.get(name) if self.fields else self.values or ANYTHING

    def has(self, *names: str) -> bool:
        inner = self.field(names[0])
        return inner is not None and (len(names) == 1 or inner.has(*names[1:]))

    @property
    def merges(self) -> bool:
        """Whether a strategic patch merges this list, instead of replacing it."""
        return "merge" in self.patch_strategy


ANYTHING = Schema()


def types_in(schemas: Iterable[Schema]) -> Iterator[Schema]:
    """One place of each type that these schemas have, at any depth."""
    pending, seen = list(schemas), set()
    while pending:
        schema = pending.pop()
        schema = schema.values or schema
        if id(schema.fields) not in seen:
            seen.add(id(schema.fields))
            pending += schema.fields.values()
            yield schema


class Linker:
    """Makes schemas of declared types. All places of one type share what is known of it."""

    def __init__(self, fields_of: Callable[[str], Iterable[Field]]) -> None:
        self._fields_of = fields_of
        self._linked: dict[str, dict[str, Schema]] = {}
        self._memos: defaultdict[str, dict[object, Any]] = defaultdict(dict)

    def schema(self, key: str) -> Schema:
        pending: list[str] = []
        root = self._place(Field("", "", key), pending)
        while pending:  # a loop, as a member decides how long a chain of references is
            key = pending.pop()
            self._link(self._linked[key], key, pending)
        return root

    def _link(self, fields: dict[str, Schema], key: str, pending: list[str]) -> None:
        for field in self._fields_of(key):
            if field.name:
                fields[field.name] = self._place(field, pending)
            else:
                self._link(fields, field.type, pending)

    def _place(self, field: Field, pending: list[str]) -> Schema:
        key, union, alternative = field.type.partition(UNION)
        key += union.removesuffix("Or")
        if key not in self._linked:
            self._linked[key] = {}
            if key not in SCALARS:
                pending.append(key)
        schema = Schema(
            key.rpartition(".")[2],
            self._linked[key],
            alternative=alternative,
            memo=self._memos[key],
        )
        if field.mark == "{}":
            schema = Schema(schema.type_name, values=schema)
        schema.is_list = field.mark == "[]"
        schema.patch_strategy, schema.merge_key = field.patch_strategy, field.merge_key
        schema.list_keys, schema.gate = field.list_keys, field.gate
        return schema
