"""An audit as text, with one entry for each cause, and as JSON."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from gateway.audit.results import AuditedObject, MemberAudit, ObjectName, Remark, State
from gateway.text import printable

EXAMPLES = 3

_POD_SPEC = re.compile(r"^(spec\.jobTemplate\.)?(spec\.)?template\.")


def text_lines(audit: MemberAudit, to: int | None, *, lists_all: bool) -> Iterator[str]:
    yield from map(printable, _lines(audit, to, lists_all))


def _lines(audit: MemberAudit, to: int | None, lists_all: bool) -> Iterator[str]:
    yield headline(audit, to)
    for kind, why in audit.unread.items():
        yield f"  not read: {f'{kind}: ' if kind else ''}{why}"
    for remark, names in _by_cause(audit):
        when = (
            f" ({_when(remark)} the upgrade)" if _looks_ahead(audit, to) and _is_due(remark) else ""
        )
        about = f"{remark.field}: " if remark.field else ""
        yield f"  {remark.state}{when}: {about}{remark.cause}"
        yield f"    {listed(names, None if lists_all else EXAMPLES)}"
        yield f"    fix: {remark.fix}"


def headline(audit: MemberAudit, to: int | None = None) -> str:
    if "" in audit.unread or audit.release is None:
        return f"{audit.cluster}: not audited"
    counts = [f"{count} {state}" for state in State if (count := len(audit.in_state(state)))]
    if replicas := audit.stranded_replicas:
        counts.append(f"{replicas} replicas stranded")
    if audit.unread:
        counts.append(f"{len(audit.unread)} kinds not read")
    release = audit.release.git_version + (f" to 1.{to}" if _looks_ahead(audit, to) else "")
    return f"{audit.cluster} ({release}): {audit.examined} objects; {', '.join(counts) or 'clean'}"


def listed(names: Iterable[ObjectName], most: int | None = EXAMPLES) -> str:
    names = list(names)
    shown = names[:most]
    rest = len(names) - len(shown)
    return ", ".join(map(str, shown)) + (f" and {rest} more" if rest else "")


def json_pieces(audits: Sequence[MemberAudit], to: int | None) -> Iterator[str]:
    """Piece by piece, so that the whole is never in memory."""
    yield '{"findings": ['
    found = ((audit, *pair) for audit in audits for pair in audit.remarks())
    for number, (audit, subject, remark) in enumerate(found):
        finding = finding_json(audit.cluster, subject, remark)
        if _looks_ahead(audit, to) and _is_due(remark):
            finding["when"] = _when(remark)
        yield f"{',' if number else ''}\n  {json.dumps(finding)}"
    yield f'\n], "clusters": {json.dumps([_cluster_json(each) for each in audits], indent=2)}}}\n'


def finding_json(cluster: str, subject: AuditedObject, remark: Remark) -> dict[str, object]:
    return {
        "cluster": cluster,
        "namespace": subject.name.namespace,
        "kind": subject.name.kind,
        "name": subject.name.name,
        "field": remark.field,
        "state": remark.state,
        "cause": remark.cause,
        "fix": remark.fix,
        "repairable": remark.is_repairable,
        "rolls": remark.is_repairable and subject.rolls,
    }


def _cluster_json(audit: MemberAudit) -> dict[str, object]:
    return {
        "name": audit.cluster,
        "release": audit.release.git_version if audit.release else None,
        "examined": audit.examined,
        "strandedReplicas": audit.stranded_replicas,
        "unread": [{"kind": kind or None, "error": why} for kind, why in audit.unread.items()],
    }


def _by_cause(audit: MemberAudit) -> list[tuple[Remark, list[ObjectName]]]:
    """A field of a pod is one cause, whichever kind has the pod and wherever it is in a list."""
    groups = defaultdict[Remark, dict[ObjectName, None]](dict)
    for subject, remark in audit.remarks():
        field = re.sub(r"\[\d+]", "[]", _POD_SPEC.sub("", remark.field))
        groups[remark._replace(field=field)][subject.name] = None
    order = list(State)
    ranked = sorted(groups, key=lambda r: (order.index(r.state), not r.is_urgent, -len(groups[r])))
    return [(remark, list(groups[remark])) for remark in ranked]


def _looks_ahead(audit: MemberAudit, to: int | None) -> bool:
    return bool(to and audit.release and to > audit.release.minor)


def _is_due(remark: Remark) -> bool:
    return remark.is_urgent or remark.state is State.STALE


def _when(remark: Remark) -> str:
    return "before" if remark.is_urgent else "after"
