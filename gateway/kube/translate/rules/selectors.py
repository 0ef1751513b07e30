"""Selectors and downward-API references to labels that only newer releases set."""

import re

from gateway.kube.codec.documents import child, elements
from gateway.kube.translate.rules.model import (
    Adaptation,
    Rule,
    StandIn,
    When,
    before,
    unsafe,
    with_renamed_keys,
)
from gateway.kube.translate.rules.place import Place
from gateway.kube.translate.rules.questions import LabelledNamespaces

NAME_LABEL = "kubernetes.io/metadata.name"
NAME_LABEL_FROM = 21

# Labels of pods: the minor release whose controllers first set each, and its older name.
_POD_LABELS = {
    "apps.kubernetes.io/pod-index": (28, ""),
    "batch.kubernetes.io/controller-uid": (27, "controller-uid"),
    "batch.kubernetes.io/job-completion-index": (28, ""),
    "batch.kubernetes.io/job-name": (27, "job-name"),
}
_LABEL_IN_PATH = re.compile(r"(?<=^metadata\.labels\[').*(?='\]$)")
_NAMESPACE_NAME = re.compile(r"[a-z0-9-]{1,63}")


def _named_namespaces(place: Place) -> LabelledNamespaces | None:
    """Those whose label the selector's result depends on. None if it does not use the label."""
    terms = [t for t in elements(place.value, "matchExpressions") if t.get("key") == NAME_LABEL]
    if name := child(place.value, "matchLabels").get(NAME_LABEL):
        terms.append({"values": [name]})
    if not all(term.get("values") for term in terms):
        return LabelledNamespaces(None)
    names = {str(name) for term in terms for name in term["values"]}
    valid = sorted(filter(_NAMESPACE_NAME.fullmatch, names))
    return LabelledNamespaces(tuple(valid)) if terms else None


def _namespaces_text(place: Place) -> str:
    needed = _named_namespaces(place)
    return ", ".join(needed.names) if needed and needed.names else "every namespace"


def _unset_labels(place: Place) -> list[str]:
    """The labels in the value that neither the member nor the object's own template sets."""
    is_path = place.name == "fieldPath"
    keys = _LABEL_IN_PATH.findall(place.value) if is_path else place.value
    own = child(place.root, "spec", "template", "metadata", "labels")
    if place.root.get("kind") == "Pod":
        own = child(place.root, "metadata", "labels")
    return [
        key
        for key in ([keys] if isinstance(keys, str) else keys)
        if place.facts.minor < _POD_LABELS.get(key, (0, ""))[0] and key not in own
    ]


def _under_older_names(place: Place) -> StandIn | None:
    older = {key: _POD_LABELS[key][1] for key in _unset_labels(place)}
    if not older or not all(older.values()):
        return None
    if isinstance(place.value, dict):
        return with_renamed_keys(place.value, older)
    ((key, name),) = older.items()
    return StandIn(value=place.value.replace(key, name))


def _uses_newer_label(field: str, consequence: str) -> Rule:
    return unsafe(
        field,
        f"{consequence}, as no pod gets the label {{}}",
        when=When(
            "a label that newer controllers set",
            lambda place: bool(_unset_labels(place)),
            tuple(_POD_LABELS),
        ),
        releases=before(28),
        names=lambda place: ", ".join(_unset_labels(place)),
        adaptation=Adaptation(
            "{} is written under the name that the member's controllers set",
            _under_older_names,
            into=(field.partition(".")[2],),
        ),
    )


RULES = [
    unsafe(
        "NetworkPolicyPeer.namespaceSelector",
        f"the label {NAME_LABEL} is missing from {{}}, and other namespaces are selected",
        also=["Webhook.namespaceSelector"],
        when=When(f"uses `{NAME_LABEL}`", lambda place: bool(_named_namespaces(place))),
        releases=before(NAME_LABEL_FROM),
        names=_namespaces_text,
        adaptation=Adaptation(
            f"the label {NAME_LABEL} is put on {{}}; a namespace that is made later gets it "
            "only if it is made through the gateway",
            lambda place: StandIn(prerequisite=_named_namespaces(place)),
            keeps_field=True,
            is_recorded=False,
        ),
    ),
    _uses_newer_label("LabelSelector.matchLabels", "other pods are selected"),
    _uses_newer_label("LabelSelectorRequirement.key", "other pods are selected"),
    _uses_newer_label("ObjectFieldSelector.fieldPath", "the value is empty"),
    _uses_newer_label("ServiceSpec.selector", "the Service has no endpoints"),
]
