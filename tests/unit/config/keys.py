"""Every key of the configuration, from its JSON Schema."""

from gateway.config.describe import json_schema

SCHEMA = json_schema()


def every_key(section=SCHEMA, prefix=()):
    """What the schema says of each key that holds a value, by path. 0 stands for a list's item."""
    found = {}
    for name, key in section["properties"].items():
        form = key.get("anyOf", [key])[0]
        inner = form.get("items", form).get("$ref")
        if inner:
            step = (name, 0) if "items" in form else (name,)
            found |= every_key(SCHEMA["$defs"][inner.rpartition("/")[2]], prefix + step)
        else:
            found[(*prefix, name)] = key
    return found


def with_value(path, value):
    """A small config in which this key has this value."""
    for step in reversed(path):
        value = [value] if step == 0 else {step: value}
    value["clusters"] = [{"name": "m", "server": "m.example"} | value.get("clusters", [{}])[0]]
    return value
