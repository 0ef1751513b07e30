"""Makes the table in docs/fields.md from the rules, and from what real members serve."""

from gateway.config.translate import Translate
from gateway.kube.schema.member import read_schemas
from gateway.kube.translate.fields import rules
from gateway.kube.translate.fields.gates import GATES
from gateway.kube.translate.kinds import KINDS
from gateway.kube.translate.versions.added_versions import AddedVersions
from tests.unit.translate.old_member import keys_in

_ADDED = {mode: AddedVersions(Translate(emulate=mode)) for mode in ("current", "legacy")}


def field_table(members):
    rows = [
        ["Kind or field", *(member.release for member in members), "Rule"],
        ["---"] * (len(members) + 2),
        *_kind_rows(members),
        *_field_rows(members),
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _kind_rows(members):
    versions = {version for kind in KINDS for version in kind.api_versions}
    served = [{version: _resources(member, version) for version in versions} for member in members]
    for kind in sorted(KINDS, key=lambda kind: kind.name):
        for version in kind.api_versions:
            cells = [_availability(kind, version, each) for each in served]
            modes = [mode for mode, added in _ADDED.items() if added.kind(version, kind.resource)]
            if modes:
                yield [f"{kind.name} `{version}`", *cells, f"`emulate: {modes[0]}`"]


def _resources(member, version):
    reply = member.request("GET", f"/apis/{version}")
    return {each["name"] for each in reply.json()["resources"]} if reply.status == 200 else set()


def _availability(kind, version, served):
    if kind.resource in served[version]:
        return "✓"
    is_translated = any(kind.resource in served[other] for other in kind.api_versions)
    return "translated" if is_translated else "none"


def _field_rows(members):
    kept = [_kept_by_default(member) for member in members]
    for key in sorted({*rules.DONE_ANYWAY, *rules.ADAPTED, *rules.UNSAFE, *rules.LOSSY}):
        outcome, rule = _rule(key)
        yield [f"`{key}`", *("✓" if key in each else outcome for each in kept), rule]
    for key, needs in rules.NEEDS.items():
        cells = ("adapted" if member.minor == needs.minor else "✓" for member in members)
        yield [f"`{key}`", *cells, f"Adapted: {needs.how}."]


def _kept_by_default(member):
    schemas = read_schemas(member.request("GET", "/openapi/v2").json())
    off = {key for key, gate in GATES.items() if not gate.is_on_by_default(member.minor)}
    return keys_in(schemas.by_kind.values()) - off


def _rule(key):
    said = {}
    if key in rules.ADAPTED:
        said["adapted"] = rules.ADAPTED[key].how
    if key in rules.UNSAFE:
        said["unsafe"] = rules.UNSAFE[key]
    if key in rules.LOSSY:
        said["lossy"] = rules.LOSSY[key].consequence
    if when := rules.DONE_ANYWAY.get(key):
        if when is not rules.ALWAYS:
            said = said or {"lossy": ""}
        said["done anyway"] = when.description
    text = " ".join(f"{name.capitalize()}: {rule}." for name, rule in said.items() if rule)
    return next(iter(said)), text
