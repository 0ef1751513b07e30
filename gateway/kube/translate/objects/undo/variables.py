"""The stand-in that gives a pod's containers the address of the gateway inside the member.

Its value is {"containers": [NAME, ...], "env": {VARIABLE: TEXT, ...}}.
"""

from collections.abc import Iterator
from typing import Any

from gateway.kube.codec.documents import Object, child, elements
from gateway.kube.translate.rules.in_cluster import HOST, PORT
from gateway.kube.translate.rules.place import CONTAINER_LISTS, Steps


def is_valid(value: Any) -> bool:
    """For a value from a note, which anybody may have written."""
    if not isinstance(value, dict) or not isinstance(names := value.get("containers"), list):
        return False
    env = child(value, "env")
    return env.keys() == {HOST, PORT} and all(type(s) is str for s in (*names, *env.values()))


def add(spec: Object, value: Object) -> None:
    """They go last, so that indexes stay, unless a variable refers to them and needs them first."""
    for _, container in _containers(spec, value):
        env = container["env"] if isinstance(container.get("env"), list) else []
        refers = (
            i for i, each in enumerate(env) if any(f"$({n})" in str(each) for n in value["env"])
        )
        first = next(refers, len(env))
        container["env"] = [*env[:first], *_entries(value), *env[first:]]


def take_out(spec: Object, value: Object) -> list[Steps]:
    """Returns the fields that were there, by name. A variable that was edited since stays."""
    removed: list[Steps] = []
    for key, container in _containers(spec, value):
        for entry in _entries(value):
            if entry in elements(container, "env"):
                container["env"].remove(entry)
                removed += [(key, container["name"], "env", entry["name"], part) for part in entry]
        if container.get("env") == []:
            del container["env"]
    return removed


def _containers(spec: Object, value: Object) -> Iterator[tuple[str, Object]]:
    names = set(value["containers"])
    for key in CONTAINER_LISTS:
        for container in elements(spec, key):
            if isinstance(name := container.get("name"), str) and name in names:
                yield key, container


def _entries(value: Object) -> list[Object]:
    return [{"name": name, "value": value["env"][name]} for name in (HOST, PORT)]
