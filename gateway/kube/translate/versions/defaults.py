"""The defaults of the caller's version, which the member does not know and so must be sent.

An API server sets defaults after it has merged a server-side apply, and nobody owns them. Ours are
part of the apply, so its manager owns them. To behave alike, an apply to an existing object gets a
default only where the object lacks the field or this manager already owns it.
"""

from copy import deepcopy

from gateway.kube.codec.documents import Object, child, dump, elements
from gateway.kube.translate.kinds.model import Representation


def with_defaults(version: Representation, written: Object, live: Object) -> Object:
    """For a whole object. `live` is the one that it replaces, or empty."""
    if version.fill_on_write is None:
        return written
    result = deepcopy(written)
    spec = child(result, "spec")
    for name in version.immutable:
        if spec.get(name) is None and name in child(live, "spec"):
            spec[name] = live["spec"][name]
    version.fill_on_write(result)
    return result


def apply_with_defaults(
    version: Representation, applied: Object, live: Object, manager: str
) -> Object:
    defaulted = with_defaults(version, applied, live)
    if not live or defaulted is applied:
        return defaulted
    owned = next(
        (
            child(entry, "fieldsV1")
            for entry in elements(child(live, "metadata"), "managedFields")
            if (entry.get("manager"), entry.get("operation")) == (manager, "Apply")
            and not entry.get("subresource")
        ),
        {},
    )
    _drop_defaults_set_by_others(defaulted, applied, live, owned)
    return defaulted


def _drop_defaults_set_by_others(
    defaulted: Object, applied: Object, live: Object, owned: Object
) -> None:
    for name, value in list(defaulted.items()):
        if name not in live:
            continue
        inner_owned = child(owned, f"f:{name}")
        is_default = name not in applied or (
            applied[name] in (None, "", []) and applied[name] != value
        )
        if is_default and f"f:{name}" not in owned:
            del defaulted[name]
        elif isinstance(value, dict) and (inner_owned or not is_default):  # else it is atomic
            _drop_defaults_set_by_others(
                value, child(applied, name), child(live, name), inner_owned
            )
        elif isinstance(value, list):  # only webhooks have defaults, and they merge by name
            existing = {dump(each.get("name")): each for each in elements(live, name)}
            for element, as_applied in zip(
                elements(defaulted, name), elements(applied, name), strict=False
            ):
                key = dump(element.get("name"))
                element_owned = child(inner_owned, f'k:{{"name":{key.decode()}}}')
                _drop_defaults_set_by_others(
                    element, as_applied, existing.get(key, {}), element_owned
                )
