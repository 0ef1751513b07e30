"""A member's last audit, as a cell and its notes. Only a whole, current audit can look clean."""

from gateway.admin.cells import Cell, Status

NO_AUDIT = Cell("not known", "quiet", "no audit by `karmada reconcile`")

# What needs somebody's attention, the worst first.
_TROUBLES = {
    "refusedWorks": "refused Works",
    "strandedReplicas": "stranded replicas",
    "stale": "stale objects",
    "unread": "unread kinds",
}
_HARMLESS = {"lost": "objects with lost fields", "adapted": "adapted objects"}


def audit_cells(audit: Status, running: str | None, when: str) -> tuple[Cell, list[Cell]]:
    """`running` is the member's version now, and `when` the audit's time, in words."""
    counts = ", ".join(
        f"{n}: {audit[key]}" for key, n in (_TROUBLES | _HARMLESS).items() if audit[key]
    )
    audited = audit["release"]
    if audited and running and audited != running:
        note = (
            f"its audit, {when}, was of {audited} ({counts or 'no findings'}); run `skewgate audit`"
        )
        return Cell("outdated", "warn", when), [Cell(note, "warn")]
    note = f"audit, {when}: {counts}; `skewgate audit` names them"
    if any(audit[key] for key in _TROUBLES):
        is_incomplete = not any(audit[key] for key in _TROUBLES.keys() - {"unread"})
        return Cell("incomplete" if is_incomplete else "findings", "warn", when), [
            Cell(note, "warn")
        ]
    if counts:
        return Cell("lossy" if audit["lost"] else "adapted", "", when), [Cell(note, "quiet")]
    return Cell("clean", "good", when), []
