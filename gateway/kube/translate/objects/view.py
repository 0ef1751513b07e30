"""What a request resolves to: a kind, the version asked for, the version served, and the member."""

import re
from dataclasses import dataclass
from functools import cached_property

from gateway.kube.schema import current
from gateway.kube.schema.model import ANYTHING, Schema
from gateway.kube.translate.kinds.model import Conversion, Kind, Representation
from gateway.kube.translate.rules.place import NO_FACTS, MemberFacts

_ANNOTATION_IN_PATH = re.compile(r"metadata\.annotations\.(carried|moved)\.skewgate\.io/")


@dataclass(frozen=True)
class View:
    kind: Kind
    asked: str  # the caller's apiVersion
    served: str  # the member's
    member: Schema = ANYTHING  # the fields that it has in that version. Reads do without
    facts: MemberFacts = NO_FACTS

    @property
    def is_added(self) -> bool:
        return self.asked != self.served

    @cached_property
    def caller_side(self) -> Representation:
        return self.kind.representation(self.asked)

    @cached_property
    def member_side(self) -> Representation:
        return self.kind.representation(self.served)

    @property
    def asked_schema(self) -> Schema:
        """Current Kubernetes' fields, as is `served_schema`."""
        return current.schema(self.asked, self.kind.name) or ANYTHING

    @property
    def served_schema(self) -> Schema:
        return current.schema(self.served, self.kind.name) or ANYTHING

    @cached_property
    def conversions_to_member(self) -> tuple[Conversion, ...]:
        return _conversions(self.caller_side, self.member_side)

    @cached_property
    def conversions_to_caller(self) -> tuple[Conversion, ...]:
        return _conversions(self.member_side, self.caller_side)

    def rename_paths(self, text: str) -> str:
        """Put the field paths in a member's message into the caller's version."""
        text = _ANNOTATION_IN_PATH.sub("", text)
        for conversion in self.conversions_to_caller:
            for pattern, replacement in conversion.paths:
                text = re.sub(pattern, replacement, text)
        return text


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def _conversions(source: Representation, target: Representation) -> tuple[Conversion, ...]:
    return () if source is target else (source.to_newest, target.from_newest)
