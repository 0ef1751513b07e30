"""JSON documents: bounded loading, and accessors that accept input of any shape.

Conversions run on whatever a caller sent, before the member has validated it. So they skip what
has the wrong type and leave it for the member to refuse.
"""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

import orjson

from gateway.http.bodies import Malformed as Malformed

Object = dict[str, Any]
T = TypeVar("T")

MAX_BODY_BYTES = 3 * 1024 * 1024  # an API server's own limit for a request
MAX_OBJECT_BYTES = 16 * 1024 * 1024  # one object or event; etcd's default limit is 1.5 MiB
MAX_DEPTH = 64
MAX_VALUES = 200_000  # in what a caller sends; a full EndpointSlice has a tenth of that

_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]..\\u[dD][c-fC-F]..|(?P<half>u[dD][89a-fA-F]\w\w))")
_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def load(data: bytes | str) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise Malformed(f"it is not valid JSON: {error}") from None


def dump(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError as error:
        raise Malformed(f"it cannot be written as JSON: {error}") from None


def dump_compactly(value: Any) -> bytes:
    """For JSON that is kept: what `dump` returns holds on to a larger buffer."""
    return bytes(memoryview(dump(value)))


def as_object(value: Any) -> Object:
    if not isinstance(value, dict):
        raise Malformed("it is not a JSON object")
    return value


def load_as_server(data: bytes) -> Any:
    """Like `load`. As in Go, a stray byte or half a surrogate pair becomes U+FFFD."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        text = data.decode(errors="replace")
    return load(_ESCAPE.sub(lambda match: r"\ufffd" if match["half"] else match[0], text))


def copied(value: T) -> T:
    """Many times as fast as deepcopy."""
    copy: T = load(dump(value))
    return copy


def dump_sorted(value: Any) -> str:
    """The same text for equal values, whatever the order of their keys."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def content_of(obj: Object) -> Object:
    """All of a Kubernetes object but its metadata and its status."""
    return {name: value for name, value in obj.items() if name not in ("metadata", "status")}


def contains(whole: Any, part: Any) -> bool:
    """Whether `whole` is `part`, but for fields that `part` leaves unset, such as defaults."""
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(contains(whole.get(name), value) for name, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return part is None or whole == part or (whole is None and not part)


def load_bounded(data: bytes) -> Any:
    """`bounded(load_as_server(data))`, mostly without a walk."""
    value = load_as_server(data)
    return value if _is_plainly_bounded(data) else bounded(value)


def _is_plainly_bounded(data: bytes) -> bool:
    """For valid JSON. It takes the brackets outside strings, and peels off the innermost pairs."""
    if len(data) > 2 * MAX_VALUES and sum(map(data.count, b",[{")) > MAX_VALUES:
        return False
    if data.find(b"\\") >= 0:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = data.translate(_BRACES_AS_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    for _ in range(MAX_DEPTH - 1):
        brackets = brackets.replace(b"[]", b"")
        if not brackets:
            break
    return not brackets


def bounded(value: Any) -> Any:
    """`value`, once it is known to be small and flat enough for recursive code."""
    level, count = [value] if isinstance(value, dict | list) else [], 0
    for _ in range(MAX_DEPTH):
        inner = [each for one in level for each in (one.values() if type(one) is dict else one)]
        count += len(inner)
        if count > MAX_VALUES:
            raise too_many_values()
        if not inner:
            return value
        level = [each for each in inner if type(each) is dict or type(each) is list]
    raise too_deep()


def too_many_values() -> Malformed:
    return Malformed(f"it has more than {MAX_VALUES} values")


def too_deep() -> Malformed:
    return Malformed(f"it is nested more than {MAX_DEPTH} levels deep")


def _children(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def child(obj: Object, *keys: str) -> Object:
    """The object under these keys, or a new empty one that is not attached to `obj`."""
    for key in keys:
        inner = obj.get(key)
        if not isinstance(inner, dict):
            return {}
        obj = inner
    return obj


def ensure(obj: Object, *keys: str) -> Object:
    """Like `child`, but makes the objects that are missing."""
    for key in keys:
        if obj.get(key) is None:
            obj[key] = {}
        obj = child(obj, key)
    return obj


def elements(obj: Object, key: str) -> list[Object]:
    """The objects in the list under this key."""
    values = obj.get(key)
    return [each for each in values if isinstance(each, dict)] if isinstance(values, list) else []


def numbered(obj: Object, key: str) -> list[tuple[int, Object]]:
    values = obj.get(key)
    if not isinstance(values, list):
        return []
    return [(index, value) for index, value in enumerate(values) if isinstance(value, dict)]


def rename(obj: Object, old: str, new: str) -> None:
    if old in obj:
        obj[new] = obj.pop(old)


def drop_if_empty(obj: Object, key: str) -> None:
    if obj.get(key) == {}:
        del obj[key]


def names_in_use(value: Any) -> Iterator[str]:
    """The name of every field, at any depth, that is set."""
    if isinstance(value, dict):
        yield from (name for name, inner in value.items() if inner is not None)
    for inner in _children(value):
        yield from names_in_use(inner)
