"""Which stored parts of an object hold each field that the member does not store as written.

A field's holders are its stand-in, or the annotation that carries it. Their owners own the field.
"""

from collections.abc import Iterator
from typing import NamedTuple

from gateway.kube.codec.documents import Object, copied
from gateway.kube.schema import field_sets
from gateway.kube.schema.field_sets import Path, elements_in
from gateway.kube.schema.model import Schema
from gateway.kube.translate.objects import undo
from gateway.kube.translate.objects.undo.carried import CARRIED, MOVED
from gateway.kube.translate.objects.undo.record import Restored
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.place import Steps


class Held(NamedTuple):
    paths: set[Path]  # in one restored field
    holders: set[Path]

    @property
    def holders_of_value(self) -> set[Path]:
        """A `moved.` annotation reads the same for any value, so it stays with a former owner."""
        return {each for each in self.holders if not each[-1].startswith(MOVED, 2)} or self.holders


class StoredFields:
    """The parts of one object, as they are stored and as they were meant."""

    def __init__(self, view: View, obj: Object) -> None:
        self.obj, self.meant = obj, copied(obj)
        schema, restored = view.served_schema, undo.restore(self.meant, view)
        self.nodes = field_sets.nodes_of(obj, schema)
        self.meant_nodes = field_sets.nodes_of(self.meant, schema) if restored else self.nodes
        self.held = list(self._held(schema, restored)) if restored else []

    def with_holders(self, paths: set[Path]) -> set[Path]:
        """What is stored of these paths, and for them."""
        holders = (each.holders for each in self.held if each.paths & paths)
        return paths.union(*holders) & self.nodes.keys()

    def covers(self, claim: set[Path], holders: set[Path]) -> bool:
        """Whether the claim has each holder, or all its fields, as after an update of those."""

        def has_fields_of(holder: Path) -> bool:
            node = self.nodes.get(holder)
            names = node.value if node and isinstance(node.value, dict) else ()
            return bool(names) and all((*holder, f"f:{name}") in claim for name in names)

        return all(holder in claim or has_fields_of(holder) for holder in holders)

    def held_outside_annotations(self) -> set[Path]:
        in_fields = (h for h in self.held if any("f:annotations" not in each for each in h.holders))
        return set().union(*(each.paths for each in in_fields))

    def carried_in_elements(self) -> set[Path]:
        """One annotation holds these for a whole list, so its owners do not tell whose each is."""
        carried = (h for h in self.held if any(p[-1].startswith(CARRIED, 2) for p in h.holders))
        paths = set().union(*(each.paths for each in carried)) - self.nodes.keys()
        return {path for path in paths if self.nodes.keys() & elements_in(path)}

    def _held(self, schema: Schema, restored: list[Restored]) -> Iterator[Held]:
        def path_to(steps: Steps) -> Path:
            path = field_sets.path_at(self.meant, schema, steps)
            return field_sets.nearest(path, self.meant_nodes) or path

        at = [path_to(each.field) for each in restored]
        inside: dict[Path, set[Path]] = {path: set() for path in at}
        for path in field_sets.owned_by_applying(self.meant_nodes):
            for length in range(1, len(path) + 1):
                inside.get(path[:length], set()).add(path)
        for path, (_, holders) in zip(at, restored, strict=True):
            if holders[0][-2:-1] == ("annotations",):
                paths = {field_sets.path_by_names(schema, each) for each in holders}
                yield Held(inside[path], paths)
            else:
                yield Held(inside[path], {path_to(holders[0])})
