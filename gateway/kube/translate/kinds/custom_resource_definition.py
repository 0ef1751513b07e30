"""CustomResourceDefinition: v1 has each version's schema, subresources and columns in that version.

v1beta1 has them once in the spec, unless they differ. It also keeps the fields of a custom resource
that the schema does not name, which v1 does only where a structural schema says so.
"""

from collections.abc import Iterator

from gateway.kube.codec.documents import (
    MAX_OBJECT_BYTES,
    Malformed,
    Object,
    child,
    copied,
    drop_if_empty,
    dump,
    elements,
    ensure,
    numbered,
    rename,
)
from gateway.kube.schema.model import Schema
from gateway.kube.translate.kinds import structural_schema
from gateway.kube.translate.kinds.model import (
    Conversion,
    Inexpressible,
    InvalidField,
    Kind,
    Representation,
    Workaround,
    set_defaults,
)

APPROVAL = "api-approved.kubernetes.io"
UNAPPROVED = "unapproved, written as apiextensions.k8s.io/v1beta1"

# Each field's name in a v1beta1 spec, and in a version.
_PER_VERSION = {
    "validation": "schema",
    "subresources": "subresources",
    "additionalPrinterColumns": "additionalPrinterColumns",
    "selectableFields": "selectableFields",
}
# Each field's name in a v1beta1 conversion, and in a v1 conversion's webhook.
_IN_WEBHOOK = {
    "webhookClientConfig": "clientConfig",
    "conversionReviewVersions": "conversionReviewVersions",
}


def _to_v1(definition: Object) -> None:
    spec = child(definition, "spec")
    if (name := spec.pop("version", None)) and not spec.get("versions"):
        spec["versions"] = [{"name": name, "served": True, "storage": True}]
    versions = elements(spec, "versions")
    for in_spec, in_version in _PER_VERSION.items():
        if versions and (value := spec.pop(in_spec, None)) is not None:
            if len(dump(value)) * len(versions) > MAX_OBJECT_BYTES:
                raise Malformed(f"spec.{in_spec} is too large to repeat in each of its versions")
            for version in versions:
                version[in_version] = copied(value)
    _rename_in_columns(versions, "JSONPath", "jsonPath")

    conversion = child(spec, "conversion")
    for outside, inside in _IN_WEBHOOK.items():
        if value := conversion.pop(outside, None):
            ensure(conversion, "webhook")[inside] = value
    if versions:
        set_defaults(spec, preserveUnknownFields=True)
    if spec.get("preserveUnknownFields") is False:
        del spec["preserveUnknownFields"]


def _from_v1(definition: Object) -> None:
    spec = child(definition, "spec")
    if versions := elements(spec, "versions"):
        spec["version"] = versions[0].get("name")
        set_defaults(spec, preserveUnknownFields=False)
        _rename_in_columns(versions, "jsonPath", "JSONPath")
        for in_spec, in_version in _PER_VERSION.items():
            value = versions[0].get(in_version)
            if value is not None and all(each.get(in_version) == value for each in versions):
                spec[in_spec] = value
                for version in versions:
                    del version[in_version]

    conversion = child(spec, "conversion")
    for outside, inside in _IN_WEBHOOK.items():
        if value := child(conversion, "webhook").pop(inside, None):
            conversion[outside] = value
    drop_if_empty(conversion, "webhook")


def _rename_in_columns(versions: list[Object], old: str, new: str) -> None:
    for version in versions:
        for column in elements(version, "additionalPrinterColumns"):
            rename(column, old, new)


def _v1beta1_defaults(definition: Object) -> None:
    spec = child(definition, "spec")
    set_defaults(spec, scope="Namespaced")
    conversion = child(spec, "conversion")
    if conversion.get("strategy") == "Webhook" and not conversion.get("conversionReviewVersions"):
        conversion["conversionReviewVersions"] = ["v1beta1"]


def _check_v1beta1(definition: Object) -> Iterator[InvalidField]:
    spec = child(definition, "spec")
    versions = elements(spec, "versions")
    if versions and spec.get("version") not in (None, "", versions[0].get("name")):
        yield InvalidField("spec.version", "must match the first version in spec.versions")
    for in_spec, in_version in _PER_VERSION.items():
        if spec.get(in_spec) and any(version.get(in_version) for version in versions):
            yield InvalidField(
                f"spec.{in_spec}", "set it either here or in spec.versions, not in both"
            )


# A v1 member refuses preserveUnknownFields: true.


def _preserve_in_schemas(definition: Object, schema: Schema) -> bool:
    spec = child(definition, "spec")
    if not spec.pop("preserveUnknownFields", False):
        return False
    for version in elements(spec, "versions"):
        if not child(version, "schema", "openAPIV3Schema"):
            ensure(version, "schema")["openAPIV3Schema"] = {"type": "object"}
        structural_schema.preserve_unknown_fields(child(version, "schema", "openAPIV3Schema"))
    return True


def _preserve_in_spec(definition: Object) -> None:
    versions = elements(child(definition, "spec"), "versions")
    roots = [child(version, "schema", "openAPIV3Schema") for version in versions]
    if not roots or not all(root.get(structural_schema.PRESERVE) for root in roots):
        return  # pruning has been turned on directly on the member
    definition["spec"]["preserveUnknownFields"] = True
    for version, root in zip(versions, roots, strict=True):
        structural_schema.remove_markers(root)
        if root == {"type": "object"}:
            del version["schema"]


def _non_structural(definition: Object) -> Iterator[Inexpressible]:
    for index, version in numbered(child(definition, "spec"), "versions"):
        location = ("spec", "versions", index, "schema", "openAPIV3Schema")
        root = child(version, "schema", "openAPIV3Schema")
        yield from structural_schema.refused_keywords(root, location)


# A v1 member takes one of Kubernetes' own groups only with an annotation about its approval.


def _mark_unapproved(definition: Object, schema: Schema) -> bool:
    group = child(definition, "spec").get("group")
    is_protected = f".{group}".endswith((".k8s.io", ".kubernetes.io"))
    if not is_protected or APPROVAL in child(definition, "metadata", "annotations"):
        return False
    ensure(definition, "metadata", "annotations")[APPROVAL] = UNAPPROVED
    return True


def _unmark_unapproved(definition: Object) -> None:
    annotations = child(definition, "metadata", "annotations")
    if annotations.get(APPROVAL) == UNAPPROVED:
        del annotations[APPROVAL]


V1 = Representation(
    ("apiextensions.k8s.io/v1",),
    inexpressible=_non_structural,
    workarounds=(
        Workaround(
            "spec.preserveUnknownFields",
            f"{structural_schema.PRESERVE} throughout the schema",
            _preserve_in_schemas,
            _preserve_in_spec,
            warning=f"it is stored as {structural_schema.PRESERVE} throughout the schema",
        ),
        Workaround(
            "spec.group",
            f"needs the annotation {APPROVAL}",
            _mark_unapproved,
            _unmark_unapproved,
            annotation=APPROVAL,
            warning=f"this group needs the annotation {APPROVAL}, which is set to unapproved",
        ),
    ),
)

V1BETA1 = Representation(
    ("apiextensions.k8s.io/v1beta1",),
    to_newest=Conversion(
        _to_v1,
        paths=(
            (r"\bspec\.validation\b", "spec.versions[0].schema"),
            (
                r"\bspec\.(subresources|additionalPrinterColumns|selectableFields)\b",
                r"spec.versions[0].\1",
            ),
            (r"\.JSONPath\b", ".jsonPath"),
            (r"\bconversion\.webhookClientConfig\b", "conversion.webhook.clientConfig"),
            (r"\bconversion\.(?=conversionReviewVersions\b)", "conversion.webhook."),
        ),
    ),
    from_newest=Conversion(_from_v1),
    check=_check_v1beta1,
    fill_on_write=_v1beta1_defaults,
    can_grow=True,
)

KIND = Kind("CustomResourceDefinition", "customresourcedefinitions", (V1, V1BETA1))
