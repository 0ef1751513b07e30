"""Makes the table of versions in docs/reference/fields.md from what real members serve."""

import re
from collections import defaultdict
from pathlib import Path

from gateway.kube.translate.kinds import CURRENT_KINDS, KINDS

PAGE = Path(__file__).parents[2] / "docs/reference/fields.md"
HEAD = "| Version | Kinds | Added on |\n|---|---|---|\n"


def page_with_versions(members):
    before, head, rest = PAGE.read_text().partition(HEAD)
    assert head
    return before + HEAD + _table(_added_versions(members)) + re.sub(r"\A(\|.*\n)*", "", rest)


def _table(added_versions):
    """Kinds that gain one version on the same releases share a row."""
    rows = defaultdict(list)
    for version, kind, releases in sorted(added_versions):
        rows[version, ", ".join(releases)].append(kind)
    return "".join(
        f"| `{version}` | {', '.join(kinds)} | {releases} |\n"
        for (version, releases), kinds in rows.items()
    )


def _added_versions(members):
    versions = {version for kind in KINDS for version in kind.api_versions}
    served = {
        member.release: {version: _resources(member, version) for version in versions}
        for member in members
    }
    for kind in KINDS:
        for version in kind.api_versions:
            releases = [each for each in served if _is_added(kind, version, served[each])]
            if releases and (kind in CURRENT_KINDS or version != kind.api_versions[0]):
                yield version, kind.name, releases


def _resources(member, version):
    reply = member.request("GET", f"/apis/{version}")
    return {each["name"] for each in reply.json()["resources"]} if reply.status == 200 else set()


def _is_added(kind, version, served):
    has_kind = any(kind.resource in served[other] for other in kind.api_versions)
    return has_kind and kind.resource not in served[version]
