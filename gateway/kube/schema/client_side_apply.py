"""What `kubectl apply` sends: the object with a record of itself, or a patch from three versions.

The patch takes the live object to the wanted one, and removes only what the last apply had set.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from gateway.kube.codec.documents import (
    Malformed,
    Object,
    as_object,
    child,
    copied,
    dump_sorted,
    load,
)
from gateway.kube.schema.model import ANYTHING, Schema

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_ESCAPED_BY_GO = {ord(each): f"\\u{ord(each):04x}" for each in "<>&\u2028\u2029"}


def as_applied(manifest: Object, namespace: str) -> Object:
    """A copy with the annotation that the next apply reads. `namespace` is empty if it has none."""
    obj = copied(manifest)
    metadata = obj["metadata"]
    metadata.pop("namespace", None)
    metadata |= {"namespace": namespace} if namespace else {}
    annotations = metadata["annotations"] = metadata.get("annotations") or {}
    if isinstance(annotations, dict):  # otherwise the member refuses it
        annotations.pop(LAST_APPLIED, None)
        annotations[LAST_APPLIED] = dump_sorted(obj).translate(_ESCAPED_BY_GO) + "\n"
    return obj


def apply_patch(wanted: Object, live: Object, schema: Schema, *, restates: bool) -> Object:
    """A strategic patch, or with the schema ANYTHING a merge patch. Raises Malformed.

    `restates` adds the values that are there already. That changes nothing in the result, and the
    gateway then reports on those fields too.
    """
    try:
        last = as_object(load(child(live, "metadata", "annotations").get(LAST_APPLIED) or "{}"))
    except Malformed:
        raise Malformed(f"its annotation {LAST_APPLIED} on the member is not JSON") from None
    return _Differ(restates).objects(last, wanted, live, schema)


@dataclass(frozen=True)
class _Differ:
    restates: bool

    def objects(self, last: Object, wanted: Object, live: Object, schema: Schema) -> Object:
        patch: Object = dict.fromkeys(name for name in last if name not in wanted)
        for name, value in wanted.items():
            inner, present = schema.field(name) or ANYTHING, live.get(name)
            is_merged = type(value) is type(present) and inner.patch_strategy != "replace"
            if is_merged and isinstance(value, dict):
                if changes := self.objects(child(last, name), value, child(live, name), inner):
                    patch[name] = changes
            elif is_merged and isinstance(value, list) and inner.merges and present:
                before = last[name] if isinstance(last.get(name), list) else []
                patch |= self._lists(name, before, value, present, inner)
            elif self.restates or name not in live or dump_sorted(value) != dump_sorted(present):
                patch[name] = value
        if "retainKeys" in schema.patch_strategy:  # of a union, only the wanted choice stays
            retained = sorted(name for name, value in wanted.items() if value is not None)
            if retained and (patch or live.keys() - wanted.keys()):
                patch["$retainKeys"] = retained
        return patch

    def _lists(
        self, name: str, last: list[Any], wanted: list[Any], live: list[Any], schema: Schema
    ) -> Object:
        """The list's part of its parent's patch."""
        key, removed = schema.merge_key, []
        if not key:
            changes, order = [each for each in wanted if each not in live], wanted
            removed = [each for each in last if each not in wanted]
        elif all(isinstance(each, dict) and key in each for each in (*last, *wanted, *live)):
            changes = self._elements(last, wanted, live, schema)
            order = [{key: each[key]} for each in wanted]
        else:
            raise Malformed(f"an element of {name} has no {key}, by which kubectl merges that list")
        is_same = not (changes or removed) and order == [{key: e[key]} if key else e for e in live]
        parts = {
            name: changes,
            f"$deleteFromPrimitiveList/{name}": removed,
            f"$setElementOrder/{name}": [] if is_same else order,
        }
        return {directive: value for directive, value in parts.items() if value}

    def _elements(
        self, last: list[Object], wanted: list[Object], live: list[Object], schema: Schema
    ) -> list[Object]:
        """Elements may share a key, as the two ports of DNS do. kubectl pairs them last to last."""
        key, changes = schema.merge_key, []
        lasts, wanteds, lives = (_by_key(each, key) for each in (last, wanted, live))
        # A server would merge whatever is restated of the second into the first.
        has_own_keys = (len(wanteds), len(lives)) == (len(wanted), len(live))
        differ = _Differ(self.restates and has_own_keys)
        for identity, alike in wanteds.items():
            for element in reversed(alike):
                before = lasts[identity].pop() if lasts[identity] else {}
                if not lives[identity]:
                    changes.append(element)
                elif change := differ.objects(before, element, lives[identity].pop(), schema):
                    changes.append(change | {key: element[key]})
        gone = [left[0][key] for left in lasts.values() if left]  # with all that share the key
        kept = (change for change in changes if change[key] not in gone)
        return [*kept, *({key: each, "$patch": "delete"} for each in gone)]


def _by_key(elements: list[Object], key: str) -> defaultdict[str, list[Object]]:
    groups = defaultdict(list)
    for element in elements:
        groups[dump_sorted(element[key])].append(element)
    return groups
