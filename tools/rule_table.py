"""Write the tables of rules in docs/reference/fields.md from their records.

python -m tools.rule_table
"""

from collections import defaultdict
from pathlib import Path

from gateway.kube.schema import history
from gateway.kube.translate.rules import RULES
from gateway.kube.translate.rules.model import ALWAYS, Rule
from gateway.kube.translate.rules.place import CURRENT_MINOR

PAGE = Path(__file__).parents[1] / "docs/reference/fields.md"
# The page has one table for each of these headings, in this order. The value names its last column.
TABLES = {
    "Adapted": "What the gateway does",
    "Unsafe": "Without the field",
    "Lossy": "Without the field",
    "Advisory": "Without the field",
}


def page() -> str:
    introduction = PAGE.read_text().partition(f"### {next(iter(TABLES))}\n")[0]
    rules = [rule for field in sorted(RULES) for rule in RULES[field]]
    harmless = [rule for rule in rules if rule.done_anyway is ALWAYS]
    others = [rule for rule in rules if rule.done_anyway is not ALWAYS]
    tables = "".join(_table(heading, others) for heading in TABLES)
    return f"{introduction}{tables}### Done anyway, with any value\n\n{_fields(harmless)}.\n"


def _table(heading: str, rules: list[Rule]) -> str:
    """Rules with the same effect share a row."""
    rows: dict[str, list[Rule]] = defaultdict(list)
    for rule in rules:
        if _heading(rule) == heading:
            rows[_effect(rule)].append(rule)
    body = "".join(f"| {_fields(same)} | {effect} |\n" for effect, same in rows.items())
    return f"### {heading}\n\n| Field and members | {TABLES[heading]} |\n|---|---|\n{body}\n"


def _fields(rules: list[Rule]) -> str:
    """Fields with the same conditions and the same members share that text."""
    members: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for rule in rules:
        condition = "" if rule.when is ALWAYS else f" ({rule.when.description})"
        members[rule.key or rule.field, condition, _exception(rule)].append(_members(rule))
    fields: dict[str, list[str]] = defaultdict(list)
    for (field, condition, exception), releases in members.items():
        fields[f"{condition} {', and '.join(releases)}{exception}"].append(f"`{field}`")
    return "; ".join(", ".join(names) + scope for scope, names in fields.items())


def _exception(rule: Rule) -> str:
    if rule.done_anyway is None or rule.done_anyway is ALWAYS:
        return ""
    return f", unless {rule.done_anyway.description}"


def _members(rule: Rule) -> str:
    if releases := rule.releases:
        return _range(releases) + " under `legacy`" * rule.for_legacy
    type_name = rule.field.partition(".")[0]
    types = (type_name, f"Validating{type_name}", f"Mutating{type_name}")
    listed_from = min(history.since(each, rule.name) for each in types)
    kept_from = rule.gate.on_from if rule.gate else listed_from
    return f"before 1.{kept_from}" if kept_from and kept_from <= CURRENT_MINOR else "on all"


def _range(releases: range) -> str:
    if releases.stop > CURRENT_MINOR:
        return f"from 1.{releases.start}" if releases.start > history.OLDEST_MINOR else "on all"
    if releases.start <= history.OLDEST_MINOR:
        return f"before 1.{releases.stop}"
    if len(releases) == 1:
        return f"on 1.{releases.start}"
    return f"on 1.{releases.start} to 1.{releases[-1]}"


def _heading(rule: Rule) -> str:
    is_adapted = rule.adaptation and rule.adaptation.is_exact
    return "Adapted" if is_adapted else rule.outcome.name.capitalize()


def _effect(rule: Rule) -> str:
    said = rule.consequence
    if rule.adaptation and rule.adaptation.is_exact:
        said = f"{rule.adaptation.how}. Otherwise {rule.outcome.name.lower()}: {said}"
    return said.replace("{}", "…")


if __name__ == "__main__":
    PAGE.write_text(page())
