"""What all undo records have in common."""

from typing import Any, NamedTuple, Protocol

from gateway.kube.codec.documents import Malformed, Object, load_bounded
from gateway.kube.translate.rules.place import Steps, follow


class Restored(NamedTuple):
    field: Steps
    holders: list[Steps]  # what the member stores for the field. Whoever owns that owns the field


class UndoRecord(Protocol):
    def undo(self, locator: "Locator") -> list[Restored]:
        """Put back what was meant. A field that is set already keeps its value."""


class Locator:
    """Follows steps through an object. In a list, text selects the element of that name."""

    def __init__(self, root: Object) -> None:
        self.root = root
        self._indexes: dict[int, dict[object, int]] = {}  # by the id of each list

    def numbered(self, steps: Steps) -> Steps:
        """The same steps with indexes for names, and -1 for a name that no element has."""
        return self._walk(steps)[0]

    def find(self, steps: Steps) -> Any:
        return self._walk(steps)[1]

    def _walk(self, steps: Steps) -> tuple[Steps, Any]:
        value: Any = self.root
        numbered = list(steps)
        for position, step in enumerate(steps):
            if isinstance(value, dict):
                value = value.get(step)
                continue
            if isinstance(value, list) and isinstance(step, str):
                step = numbered[position] = self._indexes_in(value).get(step, -1)
            value = follow(value, (step,))
        return tuple(numbered), value

    def _indexes_in(self, values: list[Any]) -> dict[object, int]:
        if id(values) not in self._indexes:
            names = [str(follow(each, ("name",))) for each in values]
            self._indexes[id(values)] = {n: i for i, n in reversed(list(enumerate(names)))}
        return self._indexes[id(values)]


def annotation_steps(key: str, template: Steps = ()) -> Steps:
    return *template, "metadata", "annotations", key


def value_in(annotation: object) -> Any:
    """The JSON in one of our annotations, or None if it is broken."""
    try:
        return load_bounded(annotation.encode()) if isinstance(annotation, str) else None
    except Malformed:
        return None
