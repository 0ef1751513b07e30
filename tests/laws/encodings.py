"""One document, spelled in many ways."""

import base64
import json

import yaml

from gateway.kube.schema import table

MEDIA_TYPES = {
    "json": "application/json",
    "yaml": "application/yaml",
    "protobuf": "application/vnd.kubernetes.protobuf",
}


def encode(document, encoding, random):
    document = _shuffled(document, random)
    if encoding == "yaml":
        return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False).encode()
    if encoding == "protobuf":
        version, kind = document["apiVersion"], document["kind"]
        type_meta = _field(1, version.encode()) + _field(2, kind.encode())
        message = _value(table.type_key(version, kind), document)
        return b"k8s\0" + _field(1, type_meta) + _field(2, message)
    return json.dumps(document).encode()


def _shuffled(node, random):
    if isinstance(node, dict):
        return {key: _shuffled(node[key], random) for key in random.sample(sorted(node), len(node))}
    return [_shuffled(each, random) for each in node] if isinstance(node, list) else node


def _value(type_key, value):
    """A number or bytes, as protobuf holds it."""
    match type_key:
        case "bool" | "int32" | "int64":
            return int(value)
        case "string":
            return value.encode()
        case "bytes":
            return base64.b64decode(value)
        case "Quantity":
            return _field(1, value.encode())
        case "IntOrString" if isinstance(value, str):
            return _field(1, 1) + _field(3, value.encode())
        case "IntOrString":
            return _field(1, 0) + _field(2, value)
    fields = [field for field in table.fields_of(type_key) if field.number]
    return b"".join(_field(f.number, each) for f in fields for each in _occurrences(f, value))


def _occurrences(field, parent):
    value = parent.get(field.name) if field.name else parent
    if value is None:
        return []
    if field.mark == "{}":
        return [_field(1, k.encode()) + _field(2, _value(field.type, v)) for k, v in value.items()]
    return [_value(field.type, each) for each in (value if field.mark == "[]" else [value])]


def _field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(number):
    rest = number >> 7
    return bytes([number & 0x7F | 0x80]) + _varint(rest) if rest else bytes([number])
