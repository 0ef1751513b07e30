"""What a rule can ask about a member, and what it can ask the gateway to make true there first."""

from dataclasses import dataclass
from typing import NamedTuple


class NodeKeys(NamedTuple):
    """Of one node, among the keys that were asked about."""

    labels: frozenset[tuple[str, str]]
    taints: frozenset[str]


@dataclass(frozen=True, slots=True)
class Nodes:
    """Which of these labels and taints do the nodes carry? A set of NodeKeys, empty if unknown."""

    keys: frozenset[str]


@dataclass(frozen=True, slots=True)
class Serves:
    """Does the member's discovery list this resource?"""

    api_version: str
    resource: str


@dataclass(frozen=True, slots=True)
class HasConfigMap:
    """Can the caller see it in the namespace that is written to?"""

    name: str


class InstalledGateway(NamedTuple):
    address: str  # of its Service, which its certificate names
    expires_soon_at: str = ""  # set once that certificate is due for renewal


@dataclass(frozen=True, slots=True)
class GatewayInMember:
    """Does the member have a gateway for its own pods? An InstalledGateway, or None."""


@dataclass(frozen=True, slots=True)
class RefusedValues:
    """Which values of this pod spec, in JSON, does the member refuse in a Pod?"""

    spec: str


@dataclass(frozen=True, slots=True)
class LabelledNamespaces:
    """These namespaces, or with None all, have their name as a label."""

    names: tuple[str, ...] | None


@dataclass(frozen=True, slots=True)
class CriticalClass:
    """The PriorityClass that stands in for the system's own exists."""


Prerequisite = LabelledNamespaces | CriticalClass
