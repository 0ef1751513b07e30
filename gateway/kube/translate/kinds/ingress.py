"""Ingress: v1 renamed the default backend and nested each backend's service and port."""

from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta, Raw

from gateway.kube.codec.documents import (
    Object,
    child,
    drop_if_empty,
    elements,
    ensure,
    numbered,
    rename,
)
from gateway.kube.schema.model import Schema
from gateway.kube.translate.kinds.model import (
    ABSENT,
    Conversion,
    InvalidField,
    Kind,
    Representation,
    Strict,
    UsualSpec,
    Workaround,
)
from gateway.kube.translate.rules.network import CLASS_ANNOTATION

PATH_TYPE = "spec.rules[].http.paths[].pathType"
DEFAULT_PATH_TYPE = "ImplementationSpecific"
PATH_TYPES = ("Exact", "Prefix", DEFAULT_PATH_TYPE)


def _paths(ingress: Object) -> list[Object]:
    try:  # it runs for each item of a list, so the usual case does without the accessors
        rules = ingress["spec"]["rules"]
        return [path for rule in rules for path in rule["http"]["paths"] if type(path) is dict]
    except (KeyError, TypeError):
        rules = elements(child(ingress, "spec"), "rules")
        return [path for rule in rules for path in elements(child(rule, "http"), "paths")]


def _to_v1(ingress: Object) -> None:
    if type(spec := ingress.get("spec")) is not dict:
        return
    holders = _paths(ingress)
    if "backend" in spec:
        spec["defaultBackend"] = spec.pop("backend")
    if "defaultBackend" in spec:
        holders.append({"backend": spec["defaultBackend"]})
    for holder in holders:
        if type(backend := holder.get("backend")) is dict:
            name = backend.pop("serviceName", None)
            if port := backend.pop("servicePort", None):  # 0 in a resource backend
                port = {"name": port} if type(port) is str else {"number": port}
                backend["service"] = {"name": name, "port": port} if name else {"port": port}
            elif name:
                backend["service"] = {"name": name}


class _Backend(Strict, rename="camel"):
    service_name: Annotated[str, Meta(min_length=1)]
    service_port: Annotated[int, Meta(gt=0)] | Annotated[str, Meta(min_length=1)]

    def in_v1(self) -> Any:
        port = self.service_port
        named = {"name": port} if type(port) is str else {"number": port}
        return {"service": {"name": self.service_name, "port": named}}


class _Path(Strict, rename="camel", kw_only=True):
    path: Raw = ABSENT
    path_type: str = DEFAULT_PATH_TYPE
    backend: _Backend


class _Paths(Strict):
    paths: list[_Path]


class _Rule(Strict, kw_only=True):
    host: Raw = ABSENT
    http: _Paths


class _SpecWithServices(UsualSpec, rename="camel"):
    ingress_class_name: Raw = ABSENT
    backend: _Backend = ABSENT
    default_backend: Any = ABSENT
    tls: Raw = ABSENT
    rules: list[_Rule] = ABSENT

    def to_newest(self) -> None:
        if self.backend:
            self.default_backend, self.backend = self.backend.in_v1(), ABSENT
        for rule in self.rules or ():
            for path in rule.http.paths:
                path.backend = path.backend.in_v1()


def _backends(ingress: Object) -> list[Object]:
    inner = (child(path, "backend") for path in _paths(ingress))
    return [child(ingress, "spec", "defaultBackend"), *inner]


def _from_v1(ingress: Object) -> None:
    for backend in _backends(ingress):
        service = child(backend, "service")
        port = child(service, "port")
        if name := service.pop("name", None):
            backend["serviceName"] = name
        port_name, port_number = port.pop("name", None), port.pop("number", None)
        if port_name or port_number:
            backend["servicePort"] = port_name or port_number
        drop_if_empty(service, "port")
        drop_if_empty(backend, "service")
    rename(child(ingress, "spec"), "defaultBackend", "backend")


def _check_v1(ingress: Object) -> Iterator[InvalidField]:
    backends = {"spec.defaultBackend": child(ingress, "spec", "defaultBackend")}
    for rule_index, rule in numbered(child(ingress, "spec"), "rules"):
        for path_index, path in numbered(child(rule, "http"), "paths"):
            where = f"spec.rules[{rule_index}].http.paths[{path_index}]"
            backends[f"{where}.backend"] = child(path, "backend")
            if path.get("pathType") not in PATH_TYPES:
                yield InvalidField(f"{where}.pathType", f"must be one of {', '.join(PATH_TYPES)}")
    for where, backend in backends.items():
        port = child(backend, "service", "port")
        if port.get("name") and port.get("number"):
            yield InvalidField(f"{where}.service.port", "give a name or a number, not both")


# The rules are one atomic list, so only the default backend's fields have owners of their own.


def _field_set_to_v1(fields: Object) -> None:
    spec = fields.get("f:spec")
    if type(spec) is not dict or not ("f:backend" in spec or "f:defaultBackend" in spec):
        return
    rename(spec, "f:backend", "f:defaultBackend")
    backend = child(spec, "f:defaultBackend")
    for old, new in (("f:serviceName", "f:name"), ("f:servicePort", "f:port")):
        if old in backend:
            ensure(backend, "f:service")[new] = backend.pop(old)


def _field_set_from_v1(fields: Object) -> None:
    backend = child(fields, "f:spec", "f:defaultBackend")
    for old, new in (("f:serviceName", "f:name"), ("f:servicePort", "f:port")):
        if new in child(backend, "f:service"):
            backend[old] = {}
    backend.pop("f:service", None)
    rename(child(fields, "f:spec"), "f:defaultBackend", "f:backend")


def _add_path_types(ingress: Object) -> None:
    for path in _paths(ingress):
        if path.get("pathType") is None:
            path["pathType"] = DEFAULT_PATH_TYPE


# A manifest from before pathType must read back without one, or every apply would find a change.


def _omission_to_default(ingress: Object, schema: Schema) -> bool:
    written = [path.get("pathType") for path in _paths(ingress)]
    _add_path_types(ingress)
    return None in written and DEFAULT_PATH_TYPE not in written


def _omission_from_default(ingress: Object) -> None:
    for path in _paths(ingress):
        if path.get("pathType") == DEFAULT_PATH_TYPE:
            del path["pathType"]


def _class_to_annotation(ingress: Object, schema: Schema) -> bool:
    spec = child(ingress, "spec")
    name = spec.get("ingressClassName")
    if schema.has("spec", "ingressClassName") or not isinstance(name, str):
        return False
    annotations = ensure(ingress, "metadata", "annotations")
    if CLASS_ANNOTATION in annotations:
        return False
    annotations[CLASS_ANNOTATION] = spec.pop("ingressClassName")
    return True


def _class_from_annotation(ingress: Object) -> None:
    if name := child(ingress, "metadata", "annotations").pop(CLASS_ANNOTATION, None):
        child(ingress, "spec").setdefault("ingressClassName", name)


V1 = Representation(
    ("networking.k8s.io/v1",),
    check=_check_v1,
    fill_on_read=_add_path_types,
    defaults={PATH_TYPE: DEFAULT_PATH_TYPE},
    workarounds=(
        Workaround(
            "spec.rules",
            f"{DEFAULT_PATH_TYPE} stands for no pathType",
            _omission_to_default,
            _omission_from_default,
        ),
    ),
)

V1BETA1 = Representation(
    ("networking.k8s.io/v1beta1", "extensions/v1beta1"),
    to_newest=Conversion(
        _to_v1,
        _field_set_to_v1,
        paths=(
            (r"(?<=ackend\.)serviceName\b", "service.name"),
            (r"(?<=ackend\.)servicePort\b", "service.port"),
            (r"\bspec\.backend\b", "spec.defaultBackend"),
        ),
    ),
    from_newest=Conversion(
        _from_v1,
        _field_set_from_v1,
        paths=(
            (r"(?<=ackend\.)service\.name\b", "serviceName"),
            (r"(?<=ackend\.)(service\.)?port(\.name|\.number)?\b", "servicePort"),
            (r"\bspec\.defaultBackend\b", "spec.backend"),
        ),
    ),
    workarounds=(
        Workaround(
            "spec.ingressClassName",
            f"the annotation {CLASS_ANNOTATION}",
            _class_to_annotation,
            _class_from_annotation,
            annotation=CLASS_ANNOTATION,
            warning=f"it is stored as the annotation {CLASS_ANNOTATION}",
            is_for_old_members=True,
        ),
    ),
    usual_spec=_SpecWithServices,
)

KIND = Kind("Ingress", "ingresses", (V1, V1BETA1))
