"""Finding the fields of an object that a member lacks, or keeps only behind a feature gate."""

from collections.abc import Container
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

from gateway.kube.codec.documents import Object
from gateway.kube.schema.model import ANYTHING, Schema

Steps = tuple[str | int, ...]

# Types that share their rules with another.
_RULES_OF = {
    "EphemeralContainer": "Container",
    "MutatingWebhook": "Webhook",
    "ValidatingWebhook": "Webhook",
}


@dataclass(slots=True)
class Place:
    """One field of one object."""

    root: Object
    steps: Steps  # from the root to the parent
    parent: Object
    name: str
    value: Any
    parent_type: str = ""
    schema: Schema | None = None  # current Kubernetes' for this field, if it has the field
    in_member: bool = False  # the member's OpenAPI has the field

    @property
    def key(self) -> str:
        """What the tables call this field, such as PodSpec.hostUsers."""
        return field_key(self.parent_type, self.name)

    @property
    def section(self) -> str | int:
        return self.steps[0] if self.steps else self.name

    @property
    def path(self) -> str:
        """As Kubernetes writes it: spec.ports[0].appProtocol."""
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.steps)
        return f"{''.join(steps)}.{self.name}"[1:]


def field_key(type_name: str, name: str) -> str:
    return f"{_RULES_OF.get(type_name, type_name)}.{name}"


def find_places(
    obj: Any, member: Schema, current: Schema, watched: Container[str] = ()
) -> list[Place]:
    """The fields that `member` lacks, that `current` marks with a gate, or with a watched name.

    A field comes before the fields inside it.
    """
    found: list[Place] = []

    def visit(value: Any, member: Schema, current: Schema, steps: Steps) -> None:
        """It passes over a value of the wrong type, which the member refuses."""
        if type(value) is list:
            plain = _plain_fields(member, current, watched)
            for index, element in enumerate(value):
                if not (type(element) is dict and plain.issuperset(element)):
                    visit(element, member, current, (*steps, index))
        elif type(value) is not dict:
            return
        elif member.values:
            for key, inner in value.items() if member.values.fields else ():
                visit(inner, member.values, current.values or ANYTHING, (*steps, key))
        # Old OpenAPI documents describe a free-form value as if it had one field, Raw.
        elif member.fields and (current is ANYTHING or current.type_name != "any"):
            type_name = current.type_name if current.fields else member.type_name
            for name in filterfalse(_plain_fields(member, current, watched).__contains__, value):
                inner, kept, known = value[name], member.fields.get(name), current.fields.get(name)
                if kept is None or name in watched or (known and known.gate):
                    found.append(
                        Place(obj, steps, value, name, inner, type_name, known, bool(kept))
                    )
                if kept and (kept.fields or kept.values):
                    visit(inner, kept, known or ANYTHING, (*steps, name))

    visit(obj, member, current, ())
    return found


def _plain_fields(member: Schema, current: Schema, watched: Container[str]) -> frozenset[str]:
    """Those in which there is nothing to find, as in most. The member's type remembers them."""
    plain = member.plain_fields
    if plain.current_fields is not current.fields or plain.watched is not watched:
        plain.current_fields, plain.watched = current.fields, watched
        plain.names = frozenset(
            name
            for name, kept in member.fields.items()
            if not ((kept.values or kept).fields or name in watched)
            and not current.fields.get(name, ANYTHING).gate
        )
    return plain.names


def follow(value: Any, steps: Steps) -> Any:
    """What is at the end of these steps, or None. In a list, text selects an element by name."""
    for step in steps:
        if isinstance(value, dict):
            value = value.get(step)
        elif not isinstance(value, list):
            return None
        elif isinstance(step, int):
            value = value[step] if 0 <= step < len(value) else None
        else:
            value = next((e for e in value if isinstance(e, dict) and e.get("name") == step), None)
    return value
