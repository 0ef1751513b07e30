"""What counts as a difference between two objects. Every exemption is here.

1. What a server assigns: uids, times, versions, addresses, ports and its own marks.
2. What nobody wrote, which is a default of one release.
3. A field that a Warning named, and a zero beside it, which its stand-in may have to replace.
4. The gateway's own annotations, except where nothing at all may change.
"""

import re
from dataclasses import dataclass, field

from tests.laws.documents import field_of, leaves, without_keys

_ASSIGNED = {
    *("uid", "selfLink", "resourceVersion", "managedFields", "creationTimestamp"),
    *("deletionTimestamp", "deletionGracePeriodSeconds", "lastTransitionTime"),
    *("clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort"),
    "batch.kubernetes.io/job-tracking",
}
_SECCOMP_ANNOTATION = re.compile(r"(container\.)?seccomp\.security\.alpha\.")
_COUNTERS = {"generation", "deprecated.daemonset.template.generation"}


@dataclass
class Record:
    """What a sequence has said and been told so far."""

    written: set = field(default_factory=set)  # fields with their values
    adapted: set = field(default_factory=set)
    lost: set = field(default_factory=set)

    @property
    def named(self):
        return self.adapted | self.lost


def is_ours(key):
    return ".skewgate.io/" in key


def is_within(name, fields):
    return any(f"{name}.".startswith(f"{each}.") for each in fields)


def content(obj):
    """All that a write can change in one object."""
    return without_keys(obj, _ASSIGNED.__contains__)


def meaning(obj):
    """All that two objects can have in common."""
    obj = without_keys(obj, lambda key: key in _ASSIGNED or key in _COUNTERS or is_ours(key))
    kept = {key: obj["metadata"].get(key) for key in ("labels", "annotations")}
    return obj | {"metadata": kept}


def changes(before, after):
    """The two values of each leaf that differs."""
    old, new = leaves(before), leaves(after)
    pairs = {steps: (old.get(steps), new.get(steps)) for steps in old | new}
    return {steps: pair for steps, pair in pairs.items() if pair[0] != pair[1]}


def unhonoured(wanted, held, record, steps=()):
    """As `changes`, for what was written and is in `wanted`, but is neither held nor named."""
    name = field_of(steps)
    if is_within(name, record.named):
        return {}
    found = {}
    if isinstance(wanted, dict):
        for key, inner in wanted.items():
            found |= unhonoured(inner, (held or {}).get(key), record, (*steps, key))
    elif isinstance(wanted, list):
        rest = list(held or ())
        for index, inner in enumerate(wanted):
            at = (*steps, index)
            # A stand-in may add elements to a list.
            while len(rest) > len(wanted) - index and unhonoured(inner, rest[0], record, at):
                del rest[0]
            found |= unhonoured(inner, rest.pop(0) if rest else None, record, at)
    elif wanted != held and (name, wanted) in record.written:
        parents = {each.rpartition(".")[0] for each in record.named}
        if wanted != 0 or name.rpartition(".")[0] not in parents:
            found[steps] = wanted, held
    return found


def unlike_fresh(fresh, held, on_current, record):
    """As `changes`, between an object with a history and one made at once from `on_current`."""
    defaults = {
        (field_of(steps), value) for steps, value in leaves(on_current).items()
    } - record.written
    if held.get("kind") == "Pod" and "seccompProfile" in str(held["spec"]):
        # Some releases copy the field into an annotation, when the Pod is created.
        fresh, held = (without_keys(each, _SECCOMP_ANNOTATION.match) for each in (fresh, held))
    return {
        steps: (wanted, found)
        for steps, (wanted, found) in changes(fresh, held).items()
        if steps[0] != "status" and not (found is None and (field_of(steps), wanted) in defaults)
    }
