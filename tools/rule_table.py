"""Write the table of rules in docs/reference/fields.md from their records.

python -m tools.rule_table
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from gateway.kube.schema import history
from gateway.kube.translate.rules import RULES
from gateway.kube.translate.rules.model import ALWAYS, Rule
from gateway.kube.translate.rules.place import CURRENT_MINOR

PAGE = Path(__file__).parents[1] / "docs/reference/fields.md"
HEAD = "| Field | Members | Outcome |\n|---|---|---|\n"


def page() -> str:
    return PAGE.read_text().partition(HEAD)[0] + HEAD + "".join(_rows())


def _rows() -> Iterator[str]:
    """Rules that differ only in their field or their releases share a row, if that stays true."""
    members: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for rule in (rule for key in sorted(RULES) for rule in RULES[key]):
        condition = "" if rule.when is ALWAYS else f": {rule.when.description}"
        members[rule.key or rule.field, condition, _outcome(rule)].append(_members(rule))
    fields: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for (field, condition, outcome), releases in members.items():
        fields[condition, "; ".join(releases), outcome].append(f"`{field}`")
    for (condition, where, outcome), names in fields.items():
        yield f"| {', '.join(names)}{condition} | {where} | {outcome} |\n"


def _members(rule: Rule) -> str:
    if releases := rule.releases:
        first = f"from 1.{releases.start}" if releases.start > history.OLDEST_MINOR else ""
        last = f"before 1.{releases.stop}" if releases.stop <= CURRENT_MINOR else ""
        return ", ".join(filter(None, (first, last, "`legacy`" * rule.for_legacy)))
    type_name = rule.field.partition(".")[0]
    types = (type_name, f"Validating{type_name}", f"Mutating{type_name}")
    listed_from = min(history.since(each, rule.name) for each in types)
    kept_from = rule.gate.on_from if rule.gate else listed_from
    return f"before 1.{kept_from}" if kept_from and kept_from <= CURRENT_MINOR else "all"


def _outcome(rule: Rule) -> str:
    said = [f"{rule.outcome.name.capitalize()}: {rule.consequence}."]
    if rule.adaptation and rule.adaptation.is_exact:
        said = [f"Adapted: {rule.adaptation.how}.", f"Otherwise {said[0][0].lower()}{said[0][1:]}"]
    if rule.done_anyway:
        done = f"Done anyway: {rule.done_anyway.description}."
        said = [done] if rule.done_anyway is ALWAYS else [*said, done]
    return " ".join(said).replace("{}", "…")


if __name__ == "__main__":
    PAGE.write_text(page())
