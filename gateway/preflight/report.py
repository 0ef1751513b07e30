"""The results as JSON, and as a table of objects against clusters."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from gateway.preflight.manifests import Manifest
from gateway.preflight.results import ClusterResults, Verdict
from gateway.text import printable

MAX_NAMES_IN_HEADING = 3

_STYLES = {
    Verdict.WORKS: "green",
    Verdict.ADAPTED: "cyan",
    Verdict.ADVISORY: "cyan",
    Verdict.LOSSY: "yellow",
    Verdict.REFUSED: "red",
}

_Group = list[ClusterResults]  # clusters with the same results


def as_json(clusters: Sequence[ClusterResults]) -> dict[str, Any]:
    return {
        "results": [
            {
                "cluster": cluster.name,
                "apiVersion": manifest.api_version,
                "kind": manifest.kind,
                "namespace": manifest.namespace or None,
                "name": manifest.name,
                "source": manifest.source,
                "verdict": result.verdict,
                "fields": result.fields,
                "reasons": result.reasons,
                "suggestions": result.suggestions,
            }
            for cluster in clusters
            for manifest, result in cluster.results.items()
        ],
        "clusters": [
            {"name": each.name, "version": each.version or None, "error": each.error or None}
            for each in clusters
        ],
    }


def print_table(console: Console, clusters: Sequence[ClusterResults]) -> None:
    groups = _grouped([each for each in clusters if not each.error])
    if groups:
        console.print(_table(groups))
    for group in groups:
        _print_details(console, group)
    for cluster in clusters:
        if cluster.error:
            line = _text(f"{cluster.name} was not checked: {cluster.error}", "red")
            console.print("", line, sep="\n", soft_wrap=True)


def _grouped(clusters: Sequence[ClusterResults]) -> list[_Group]:
    groups: dict[object, _Group] = {}
    for cluster in clusters:
        key = tuple(
            (result.verdict, result.fields, _reasons(cluster, manifest), result.suggestions)
            for manifest, result in cluster.results.items()
        )
        groups.setdefault(key, []).append(cluster)
    return list(groups.values())


def _table(groups: list[_Group]) -> Table:
    columns = [Column(_heading(group), overflow="fold") for group in groups]
    table = Table(Column("Object", overflow="fold"), *columns, box=None, pad_edge=False)
    for manifest in groups[0][0].results:
        verdicts = (group[0].results[manifest].verdict for group in groups)
        table.add_row(_text(_title(manifest)), *(_text(each, _STYLES[each]) for each in verdicts))
    return table


def _heading(group: _Group) -> Text:
    names = [each.name for each in group[:MAX_NAMES_IN_HEADING]]
    more = f" and {len(group) - len(names)} more" if len(group) > len(names) else ""
    return _text(", ".join(names) + more)


def _print_details(console: Console, group: _Group) -> None:
    first = group[0]
    names = ", ".join(f"{each.name} ({each.version})" for each in group)
    counts = Counter(result.verdict for result in first.results.values())
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
    console.print("", _text(f"{names}: {tally}", "bold"), sep="\n", soft_wrap=True)
    for manifest, result in first.results.items():
        if result.verdict is not Verdict.WORKS or result.suggestions:
            verdict = _text(result.verdict, _STYLES[result.verdict])
            what = _text(f"{_title(manifest)} ({manifest.source})")
            console.print(Text.assemble("  ", verdict, " ", what), soft_wrap=True)
            for reason in _reasons(first, manifest):
                console.print(_text(f"    {reason}"), soft_wrap=True)
            for suggestion in result.suggestions:
                console.print(_text(f"    suggestion: {suggestion}"), soft_wrap=True)


def _reasons(cluster: ClusterResults, manifest: Manifest) -> tuple[str, ...]:
    """Without the cluster's name, so that they are true of its whole group."""
    result = cluster.results[manifest]
    if result.verdict is Verdict.WORKS:
        return ()
    return tuple(each.replace(f"cluster {cluster.name}", "the cluster") for each in result.reasons)


def _title(manifest: Manifest) -> str:
    namespace = f"{manifest.namespace}/" if manifest.namespace else ""
    return f"{manifest.kind} {namespace}{manifest.name}"


def _text(text: str, style: str = "") -> Text:
    """Whatever a manifest or a member says goes in as text, never as markup."""
    return Text(printable(text), style)
