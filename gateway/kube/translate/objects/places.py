"""Finding the fields of an object that a member lacks, or keeps only behind a feature gate."""

from collections.abc import Container
from itertools import filterfalse
from typing import Any

from gateway.kube.schema.model import ANYTHING, Schema
from gateway.kube.translate.rules.place import Place, Steps, field_key


def find_places(
    obj: Any, member: Schema, current: Schema, watched: Container[str] = ()
) -> list[Place]:
    """The fields that `member` lacks, that `current` marks with a gate, or whose key is watched.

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
                if not kept or field_key(type_name, name) in watched or (known and known.gate):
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
        type_name = current.type_name if current.fields else member.type_name
        plain.names = frozenset(
            name
            for name, kept in member.fields.items()
            if not ((kept.values or kept).fields or field_key(type_name, name) in watched)
            and not current.fields.get(name, ANYTHING).gate
        )
        plain.current_fields, plain.watched = current.fields, watched
    return plain.names
