"""Paths into objects.

A path such as `spec/containers/name=main/image` names a container by its name, so that it means the
same in two objects whose lists differ.
"""


def container(name):
    return {"name": name, "image": "image"}


def container_name(step):
    return step.partition("=")[2]


def child(node, step):
    if name := container_name(step):
        return next((each for each in node or () if each["name"] == name), None)
    return (node or {}).get(step)


def get(obj, path):
    for step in path.split("/"):
        obj = child(obj, step)
    return obj


def put(obj, path, value):
    """A copy with the value at the path, or without the path for None. A new container is first."""
    step, _, rest = path.partition("/")
    old, name = child(obj, step), container_name(step)
    if value is None and old is None:
        return obj
    new = put(old or (container(name) if name else None), rest, value) if rest else value
    if not name:
        return {key: each for key, each in {**(obj or {}), step: new}.items() if each is not None}
    if old is None:
        return [new, *(obj or ())]
    return [new if each is old else each for each in obj if new or each is not old]


def pointer(obj, path):
    """The JSON pointer that leads along the path as far as the object goes, and one step more."""
    steps = []
    for step in path.split("/"):
        inner = child(obj, step)
        steps.append(str(obj.index(inner) if inner else 0) if container_name(step) else step)
        if (obj := inner) is None:
            break
    return "/" + "/".join(steps)


def leaves(node, steps=()):
    """Each scalar, by its keys and indexes. Null and empty values say nothing, and are left out."""
    if isinstance(node, dict | list):
        found = {}
        for step, inner in node.items() if isinstance(node, dict) else enumerate(node):
            found |= leaves(inner, (*steps, step))
        return found
    return {} if node is None else {steps: node}


def lists(node, steps=()):
    """Each list of objects, with its keys and indexes."""
    if isinstance(node, list) and node and isinstance(node[0], dict):
        yield steps, node
    if isinstance(node, dict | list):
        for step, inner in node.items() if isinstance(node, dict) else enumerate(node):
            yield from lists(inner, (*steps, step))


def field_of(steps):
    """`spec.ports.port` for any index."""
    return ".".join(step for step in steps if isinstance(step, str))


def without_keys(node, is_dropped):
    """A copy without those keys, at any depth."""
    if isinstance(node, dict):
        return {k: without_keys(v, is_dropped) for k, v in node.items() if not is_dropped(k)}
    if isinstance(node, list):
        return [without_keys(each, is_dropped) for each in node]
    return node
