"""The status document as rows of text, which the page and the terminal both show.

`skewgate status` may be newer than the gateway that it reads, so later keys are optional here.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from gateway.admin.audits import NO_AUDIT, audit_cells
from gateway.admin.cells import Cell, Row, Status, Tone
from gateway.net.budget import SOFT_SHARE
from gateway.proxy.recent_writes import MILD_VERDICTS
from gateway.tls.versions import Version, describe_range

FEW_CERTIFICATES = 16
MAX_WRITES = 50

CLUSTER_COLUMNS = (
    *("Cluster", "Health", "Kubernetes", "Translation", "Policy", "Negotiated", "Expires"),
    *("Conns", "Watches", "Cache"),
)
WRITE_COLUMNS = ("Object", "Cluster", "Verdict", "Times", "Latest", "Fields")
CERTIFICATE_COLUMNS = ("Certificate", "Role", "State", "Expires", "Source")

_HEALTH: dict[str, Tone] = {"up": "good", "unknown": "quiet", "degraded": "warn", "unready": "warn"}
_STATES: dict[str, Tone] = {"valid": "good", "expiring": "warn", "stale": "warn"}
_VERDICTS: dict[str, Tone] = {
    "refused": "bad",
    "lossy": "warn",
    "advisory": "hint",
    "adapted": "hint",
}
_SHED = {
    "dropped": "drops of idle or cached data",
    "waited": "waits for room",
    "uncached": "documents left uncached",
    "ended": "stalled streams ended",
    "refused": "requests refused",
}
_ROLES = {
    "ownCA": "our CA",
    "callerCA": "callers' CA",
    "memberCA": "member's CA",
    "proxyCA": "proxy's CA",
}


_NOTHING = Cell("-", "quiet")


class Summary:
    """Whatever needs attention comes first."""

    def __init__(self, status: Status) -> None:
        self._now = datetime.fromisoformat(status["time"])
        self._warnings = (status["karmada"] or {}).get("warnings", {})
        self._problems = (status["karmada"] or {}).get("problems", {})
        # Audits come from Karmada's Clusters, so a gateway without Karmada has no such column.
        self._has_audits = bool(status["karmada"])
        self.cluster_columns = CLUSTER_COLUMNS + ("Audit",) * self._has_audits
        self.time: str = status["time"]
        self.version: str = status["version"]
        self.readiness = Cell("ready", "good") if status["ready"] else Cell("not ready", "bad")
        self.facts = list(_facts(status))
        self.notices = list(_notices(status))

        rows = [self._cluster(cluster) for cluster in status["clusters"]]
        for name, why in status["rejected"].items():
            rows.append(self._unserved(name, Cell("rejected", "bad"), Cell(why, "bad")))
        for name in self._problems.keys() - {"", *(row.cells[0].text for row in rows)}:
            rows.append(self._unserved(name, Cell("not served", "warn")))
        self.clusters = sorted(rows, key=lambda row: (row.urgency, row.cells[0].text))
        self.tally = [
            Cell(f"{count} {health.text}", health.tone)
            for health, count in Counter(row.cells[1] for row in self.clusters).items()
        ]

        self.writes = self._writes(status["clusters"])
        totals: Counter[str] = Counter()
        for cluster in status["clusters"]:
            totals.update(cluster.get("writes", {}))
        self.write_tally = [
            Cell(f"{totals[name]} {name}", tone) for name, tone in _VERDICTS.items() if totals[name]
        ]

        self.certificates: list[Row] = []
        self.more_certificates: list[Row] = []  # valid ones, where there are many
        few = len(status["certificates"]) <= FEW_CERTIFICATES
        for each in status["certificates"]:
            matters = few or each["state"] != "valid" or each["role"] in ("serving", "ownCA")
            listed = self.certificates if matters else self.more_certificates
            listed.append(self._certificate(each))
        self.certificates.sort(key=lambda row: row.urgency)

    def _cluster(self, cluster: Status) -> Row:
        endpoints, rate = cluster["endpoints"], cluster["cache"]["hitRate"]
        shown = [each["certificate"] for each in endpoints if each["certificate"]]
        first_to_expire = min(
            shown, key=lambda each: (each["state"] == "valid", each["notAfter"] or ""), default=None
        )
        version = cluster["kubernetesVersion"]
        health = Cell(cluster["health"], _HEALTH.get(cluster["health"], "bad"))
        if health.text == "up" and self._problems.get(cluster["name"]):
            health = Cell("up, with problems", "warn")
        cells = [
            Cell(cluster["name"], detail=" ".join(each["server"] for each in endpoints)),
            health,
            Cell(version)
            if version
            else Cell("-", "quiet", cluster["kubernetesVersionError"] or ""),
            Cell(cluster["translation"]) if "translation" in cluster else _NOTHING,
            _policy(cluster["policy"]),
            _negotiated([each["negotiated"] for each in endpoints if each["negotiated"]]),
            self._expiry(first_to_expire) if first_to_expire else _NOTHING,
            _count(cluster["connections"]),
            _count(cluster["watches"]),
            _NOTHING if rate is None else Cell(f"{rate:.0%}"),
        ]
        notes = list(self._notes(cluster))
        if audit := cluster.get("audit"):
            cell, more = audit_cells(audit, version, self._when(audit["checkedAt"]))
            return Row([*cells, cell], notes + more)
        return Row(cells + [NO_AUDIT] * self._has_audits, notes)

    def _notes(self, cluster: Status) -> Iterator[Cell]:
        faults: list[str] = [each["error"] for each in cluster["endpoints"] if each["error"]]
        yield from (Cell(fault, "bad") for fault in faults)
        if cluster["credentialError"]:
            yield Cell(f"no credential: {cluster['credentialError']}", "bad")
        if not cluster["policy"]["verifies"]:
            yield Cell(
                "the member is not verified; replace tls.insecureSkipVerify with a CA", "warn"
            )
        yield from (Cell(warning, "warn") for warning in self._warnings.get(cluster["name"], ()))
        yield from map(_problem, self._problems.get(cluster["name"], ()))
        yield from (Cell(hint, "hint") for hint in cluster["hints"])
        if last := (held_back := cluster.get("heldBack", {})).get("last"):
            totals = f"{held_back['refused']} requests refused, {held_back['displaced']} displaced"
            latest = f"the last, {self._when(last['time'])}, from {last['caller']}"
            yield Cell(f"callers were held back at its limits: {totals}; {latest}", "hint")
        if error := cluster["lastError"]:
            what = "as above" if error["message"] in faults else error["message"]
            yield Cell(f"last error, {self._when(error['time'])}: {what}", "quiet")

    def _unserved(self, name: str, health: Cell, *notes: Cell) -> Row:
        cells = [Cell(name), health, *[_NOTHING] * (len(self.cluster_columns) - 2)]
        return Row(cells, [*notes, *map(_problem, self._problems.get(name, ()))])

    def _writes(self, clusters: list[Status]) -> list[Row]:
        """The newest first, but those that lost nothing come last."""
        writes = [(c["name"], each) for c in clusters for each in c.get("recentWrites", ())]
        writes.sort(
            key=lambda pair: (pair[1]["verdict"] not in MILD_VERDICTS, pair[1]["time"]),
            reverse=True,
        )
        return [self._write(*pair) for pair in writes[:MAX_WRITES]]

    def _write(self, cluster: str, write: Status) -> Row:
        name = "/".join(filter(None, (write["namespace"], write["name"] or "(no name)")))
        resource = ".".join(filter(None, (write["resource"], write["group"])))
        return Row(
            [
                Cell(name, detail=resource),
                Cell(cluster),
                Cell(write["verdict"], _VERDICTS.get(write["verdict"], "")),
                _count(write["count"]),
                Cell(self._when(write["time"])),
                Cell(", ".join(write["fields"])),
            ]
        )

    def _certificate(self, each: Status) -> Row:
        users = each["clusters"]
        used_by = f"{len(users)} clusters" if len(users) > 3 else ", ".join(users)
        state, role = Cell(each["state"], _STATES.get(each["state"], "bad")), str(each["role"])
        cells = [
            Cell(each["subject"] or "(not known)", detail=each.get("key", "")),
            Cell(_ROLES.get(role, role), detail=used_by),
            state,
            self._expiry(each),
            Cell(each["source"]),
        ]
        return Row(cells, [] if state.tone == "good" else [Cell(each["reason"], state.tone)])

    def _expiry(self, certificate: Status) -> Cell:
        if not (end := certificate["notAfter"]):
            return _NOTHING
        tones: dict[str, Tone] = {"expiring": "warn", "expired": "bad"}
        return Cell(self._when(end), tones.get(certificate["state"], ""), end[:10])

    def _when(self, moment: str) -> str:
        seconds = (datetime.fromisoformat(moment) - self._now).total_seconds()
        units = {"y": 365 * 86400, "d": 86400, "h": 3600, "m": 60}
        unit = next((unit for unit, size in units.items() if abs(seconds) >= 2 * size), "s")
        span = f"{abs(seconds) // units.get(unit, 1):.0f}{unit}"
        return f"in {span}" if seconds > 0 else f"{span} ago"


def _facts(status: Status) -> Iterator[Cell]:
    for each in status["listeners"]:
        yield Cell(f"{each['address']} ({each['mode']}, {each['policy']})", detail="Listener")
    yield Cell(str(status["workers"]), detail="Workers")
    yield Cell(str(status["connections"]), detail="Callers' connections")
    if memory := status.get("memory"):
        used, limit = memory["usedBytes"], memory["limitBytes"]
        text = f"{used / 2**20:.0f} of {limit / 2**20:.0f} MiB"
        yield Cell(text, "warn" if used > limit * SOFT_SHARE else "", "Memory budget")
    if karmada := status["karmada"]:
        state = "in sync" if karmada["synced"] else "out of sync"
        yield Cell(f"{state}, {karmada['clusters']} Cluster objects", detail="Karmada")


def _notices(status: Status) -> Iterator[Cell]:
    yield from (Cell(f"Not ready: {why}", "bad") for why in status["unready"])
    for line in (status["reloadError"] or "").splitlines():
        yield Cell(f"The last reload failed: {line}", "bad")
    for fault in status["staleFiles"]:
        yield Cell(f"A file's last good contents stay in use: {fault}", "warn")
    if error := (status["karmada"] or {}).get("lastError"):
        yield Cell(f"Karmada: {error}", "warn")
    yield from map(_problem, (status["karmada"] or {}).get("problems", {}).get("", ()))
    shed = status.get("memory", {}).get("shed", {})
    if steps := [f"{what}: {shed[step]}" for step, what in _SHED.items() if shed.get(step)]:
        tone: Tone = "warn" if shed["ended"] or shed["refused"] else "hint"
        yield Cell(f"The memory budget has run short ({'; '.join(steps)}).", tone)
    if pending := status["pendingLooks"]:
        yield Cell(f"Still probing {pending} of the members; ask again for the rest.", "hint")


def _problem(problem: Status) -> Cell:
    return Cell(f"Karmada: {problem['message']}. Fix: {problem['fix']}", "warn")


def _policy(policy: Status) -> Cell:
    suites, level = policy["cipherSuites"], policy["securityLevel"]
    details = [f"{len(suites)} listed suite{'s' * (len(suites) > 1)}"] if suites else []
    details += [f"security level {level}"] if level != 2 else []
    versions = describe_range(Version(policy["minVersion"]), Version(policy["maxVersion"]))
    return Cell(versions, detail=", ".join(details))


def _negotiated(connections: list[Status]) -> Cell:
    if not connections:
        return _NOTHING
    versions = " and ".join(sorted({each["version"] for each in connections}))
    return Cell(f"TLS {versions}", detail=" ".join(sorted({each["suite"] for each in connections})))


def _count(number: int) -> Cell:
    return Cell(str(number), "" if number else "quiet")
