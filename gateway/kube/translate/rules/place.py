"""What a rule looks at: one field of one object, and the member that it is written to."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from gateway.kube.codec.documents import Object
from gateway.kube.schema.field_types import MAX_PATH_LENGTH
from gateway.kube.schema.history import OLDEST_MINOR
from gateway.kube.schema.model import Schema

T = TypeVar("T")
Steps = tuple[str | int, ...]

CURRENT_MINOR = 34  # the release whose behaviour `emulate: current` gives to older members

LATER = 1000  # the open end of a range of minor releases

CONTAINER_LISTS = ("initContainers", "containers")

# Types that share their rules with another.
_RULES_OF = {
    "EphemeralContainer": "Container",
    "MutatingWebhook": "Webhook",
    "ValidatingWebhook": "Webhook",
}


class Unanswered(Exception):
    """A rule needs a fact that the member has not been asked for yet."""

    def __init__(self, question: Hashable) -> None:
        self.question = question


class Offer(NamedTuple):
    """A kind that the gateway serves in some version, if the member does not."""

    kind: str
    api_versions: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class MemberFacts:
    """What is known about the member for one write. Rules do no I/O, so they get it from here."""

    minor: int = OLDEST_MINOR
    has_release: bool = False  # if not, `minor` is only the worst case
    emulates_current: bool = False
    emulates_legacy: bool = False
    offered: Mapping[tuple[str, str], Offer] = field(default_factory=dict)  # by version, resource
    namespace: str = ""  # of the object that is written
    answers: Mapping[Hashable, Any] = field(default_factory=dict)

    def answer(self, question: Hashable) -> Any:
        """Raises Unanswered. The pipeline then asks the member, and translates again."""
        if question not in self.answers:
            raise Unanswered(question)
        return self.answers[question]


NO_FACTS = MemberFacts()


@dataclass(slots=True)
class Place:
    root: Object
    steps: Steps  # from the root to the parent
    parent: Object
    name: str
    value: Any
    parent_type: str = ""
    schema: Schema | None = None  # current Kubernetes' for this field, if it has the field
    in_member: bool = False  # the member's OpenAPI has the field
    facts: MemberFacts = NO_FACTS
    summaries: dict[Hashable, Any] = field(default_factory=dict)  # shared within one review

    @property
    def key(self) -> str:
        """What the rules call this field, such as PodSpec.hostUsers."""
        return field_key(self.parent_type, self.name)

    @property
    def section(self) -> str | int:
        """The top-level field that it is in, such as spec or status."""
        return self.steps[0] if self.steps else self.name

    @property
    def location(self) -> Steps:
        """From the root to the field itself."""
        return *self.steps, self.name

    @property
    def path(self) -> str:
        return path_of(self.location)

    def above(self, levels: int) -> Object:
        """The object that is this many steps above the field's parent."""
        found = follow(self.root, self.steps[:-levels])
        return found if isinstance(found, dict) else {}

    def summary_above(self, levels: int, summarise: Callable[[Object], T]) -> T:
        """`summarise` of that object, made once for all the fields in it that ask."""
        key = summarise, self.steps[:-levels]
        if key not in self.summaries:
            self.summaries[key] = summarise(self.above(levels))
        summary: T = self.summaries[key]
        return summary


def field_key(type_name: str, name: str) -> str:
    return f"{_RULES_OF.get(type_name, type_name)}.{name}"


def path_of(steps: Steps) -> str:
    """As Kubernetes writes it: spec.ports[0].appProtocol. An overlong one loses its middle."""
    path = "".join([f".{step[:320]}" if type(step) is str else f"[{step}]" for step in steps])[1:]
    return path if len(path) <= MAX_PATH_LENGTH else f"{path[:256]}...{path[-256:]}"


def follow(value: Any, steps: Steps) -> Any:
    """What is at the end of these steps, or None."""
    for step in steps:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and 0 <= step < len(value):
            value = value[step]
        else:
            return None
    return value
