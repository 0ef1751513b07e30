"""From one Cluster object to the settings that it is served with, or the reason why it is not."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.config import checks
from gateway.config.fields import CLUSTER_NAME
from gateway.config.files import Files
from gateway.config.problems import Problem
from gateway.config.schema import Cluster, ListenerSettings
from gateway.karmada.model import annotations, bundles
from gateway.karmada.model.mistakes import usable_annotations
from gateway.karmada.model.objects import ClusterObject, Trust
from gateway.karmada.model.patches import is_listener
from gateway.plan.load import Loaded
from gateway.text import printable
from gateway.tls.certificates import parse_trust

MAX_REASON_LENGTH = 900  # an Event's message holds 1024


@dataclass(frozen=True, slots=True)
class CaSource:
    """What is known of a member's CA."""

    place: str = ""  # for messages; empty if the cluster names none
    trust: Trust | None = None
    is_file: bool = False
    fault: str = ""  # why there is no `trust`
    pending: bool = False  # the fault is likely to be temporary


def ca_from_file(directory: Path | None, name: str, files: Files) -> CaSource | None:
    if directory is None or not CLUSTER_NAME.fullmatch(name):
        return None
    path = directory / f"{name}.crt"
    if files.watch(path) is None:
        return None
    try:
        return CaSource(str(path), Trust(files.load(parse_trust, path)), is_file=True)
    except ValueError as error:
        return CaSource(str(path), is_file=True, fault=str(error))


@dataclass(frozen=True, slots=True)
class ClusterVerdict:
    cluster: Cluster | None = None  # with no error either: the cluster is left alone
    error: str = ""
    warnings: tuple[str, ...] = ()
    pending: bool = False


def judge(
    subject: ClusterObject,
    ca: CaSource,
    loaded: Loaded,
    own_ca: bytes | None,
    files: Files,
) -> ClusterVerdict:
    """Whether the gateway serves this Cluster, and with which settings."""
    listeners = loaded.config.listeners
    if any(each.mode == "transparent" for each in listeners) and not _enrolled(subject, ca, own_ca):
        # Karmada would refuse our certificate, so its traffic passes through.
        return ClusterVerdict()
    return build_settings(subject, ca, loaded, own_ca, files)


def build_settings(
    subject: ClusterObject,
    ca: CaSource,
    loaded: Loaded,
    own_ca: bytes | None,
    files: Files,
) -> ClusterVerdict:
    """A wrong policy annotation is an error in the verdict, and the cluster is served anyway."""
    listeners = loaded.config.listeners
    if subject.has_no_endpoint:
        return ClusterVerdict()
    try:
        base = _base_entry(subject, ca, listeners, own_ca)
    except ValueError as error:
        return ClusterVerdict(error=_reason(str(error)), pending=ca.pending)

    # The editor of a Cluster chooses where we connect, so no secret of the file goes there.
    withheld = ("auth", "proxyHeaders") if "proxyURL" in base else ("auth",)
    defaults = {key: value for key, value in loaded.defaults.items() if key not in withheld}
    loaded = dataclasses.replace(loaded, defaults=defaults)

    def build(policy: Mapping[str, str]) -> tuple[Cluster | None, str, tuple[str, ...]]:
        sections, problems = annotations.read_policy(policy)
        tls = base["tls"] | sections.get("tls", {})
        cluster, found = loaded.build_cluster(sections | base | {"tls": tls}, files)
        problems += found
        if cluster and any(checks.leads_back(cluster.server[0], each) for each in listeners):
            fix = f"give the member's own address in {annotations.ENDPOINT}"
            problems.append(Problem(("server",), f"this leads back to the gateway; {fix}"))
        errors = [_describe(each, subject) for each in problems if not each.is_warning]
        warnings = tuple(_describe(each, subject) for each in problems if each.is_warning)
        return None if errors else cluster, _reason(". ".join(errors)), warnings

    cluster, fault, warnings = build(subject.annotations)
    if cluster is None:
        usable = usable_annotations(subject.annotations, lambda policy: build(policy)[0])
        cluster, _, warnings = build(usable)
    return ClusterVerdict(cluster, fault, warnings)


def _enrolled(subject: ClusterObject, ca: CaSource, own_ca: bytes | None) -> bool:
    trusted = bundles.read(ca.trust.bundle) if ca.trust and not ca.is_file else {}
    by_hand = not trusted.keys().isdisjoint(bundles.read(own_ca or b""))
    return by_hand or annotations.MODE in subject.annotations


def _base_entry(
    subject: ClusterObject,
    ca: CaSource,
    listeners: tuple[ListenerSettings, ...],
    own_ca: bytes | None,
) -> dict[str, Any]:
    """Where the member is, and how it is known. Raises ValueError."""
    server = subject.annotations.get(annotations.ENDPOINT) or subject.api_endpoint
    if not server:
        raise ValueError("spec.apiEndpoint is empty; set it to the member's URL")
    entry: dict[str, Any] = {"name": subject.name, "server": server, "tls": {}}

    proxy_url = subject.annotations.get(annotations.PROXY_URL, subject.proxy_url)
    if proxy_url and not is_listener(proxy_url, listeners):
        entry |= {"proxyURL": proxy_url, "proxyHeaders": subject.proxy_header}

    if subject.insecure and not ca.is_file:
        entry["tls"] = {"insecureSkipVerify": True}
    elif ca.trust:
        bundle = bundles.members_only(ca.trust.bundle, own_ca, ca.trust.added)
        if not bundle:  # to go on with none would mean the system's roots
            raise ValueError(f"{ca.place} holds no CA, or only the gateway's; add the member's")
        entry["tls"] = {"caData": bundle.decode()}
    elif ca.fault:
        raise ValueError(ca.fault)
    return entry


def _describe(problem: Problem, subject: ClusterObject) -> str:
    """A problem under the name that the Cluster has for the setting."""

    def either(annotation: str, field: str) -> str:
        return annotation if annotation in subject.annotations else field

    names: dict[tuple[str | int, ...], str] = {
        ("server",): either(annotations.ENDPOINT, "spec.apiEndpoint"),
        ("proxyURL",): either(annotations.PROXY_URL, "spec.proxyURL"),
        ("proxyHeaders",): "spec.proxyHeader",
    }
    if subject.insecure and problem.key == ("tls", "insecureSkipVerify"):
        risk = problem.message.partition(";")[0]
        return f"spec.insecureSkipTLSVerification: {risk}; put its CA in karmada.caDirectory"
    name = annotations.name_of(problem) or names.get(problem.key[:1])
    return _reason(f"{name}: {problem.message}" if name else str(problem))


def _reason(text: str) -> str:
    text = printable(text)
    return text if len(text) <= MAX_REASON_LENGTH else text[: MAX_REASON_LENGTH - 3] + "..."
