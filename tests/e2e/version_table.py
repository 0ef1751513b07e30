"""Makes the table of versions in docs/translation.md from what real members serve."""

from gateway.kube.translate.kinds import CURRENT_KINDS, KINDS


def version_table(members):
    rows = [
        ["Kind and version", *(member.release for member in members)],
        ["---"] * (len(members) + 1),
        *_kind_rows(members),
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _kind_rows(members):
    versions = {version for kind in KINDS for version in kind.api_versions}
    served = [{version: _resources(member, version) for version in versions} for member in members]
    for kind in sorted(KINDS, key=lambda kind: kind.name):
        for version in kind.api_versions:
            cells = [_availability(kind, version, each) for each in served]
            if "added" in cells and (kind in CURRENT_KINDS or version != kind.api_versions[0]):
                yield [f"{kind.name} `{version}`", *cells]


def _resources(member, version):
    reply = member.request("GET", f"/apis/{version}")
    return {each["name"] for each in reply.json()["resources"]} if reply.status == 200 else set()


def _availability(kind, version, served):
    if kind.resource in served[version]:
        return "✓"
    is_translated = any(kind.resource in served[other] for other in kind.api_versions)
    return "added" if is_translated else "none"
