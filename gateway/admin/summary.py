"""The status document in words, as rows that the page and the terminal both show."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from gateway.tls.versions import Version, describe_range

FEW_CERTIFICATES = 16

Status = dict[str, Any]
Tone = Literal["", "quiet", "good", "hint", "warn", "bad"]

CLUSTER_COLUMNS = (
    *("Cluster", "Health", "Kubernetes", "Policy", "Negotiated", "Expires"),
    *("Conns", "Watches", "Cache"),
)
CERTIFICATE_COLUMNS = ("Certificate", "Role", "State", "Expires", "Source")

_URGENCY = {"bad": 0, "warn": 1, "hint": 2}
_HEALTH: dict[str, Tone] = {"up": "good", "unknown": "quiet", "degraded": "warn", "unready": "warn"}
_STATES: dict[str, Tone] = {"valid": "good", "expiring": "warn", "stale": "warn"}
_ROLES = {
    "ownCA": "our CA",
    "callerCA": "callers' CA",
    "memberCA": "member's CA",
    "proxyCA": "proxy's CA",
}


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    tone: Tone = ""
    detail: str = ""


@dataclass(slots=True)
class Row:
    cells: list[Cell]
    notes: list[Cell] = field(default_factory=list)

    @property
    def urgency(self) -> int:
        return min(_URGENCY.get(cell.tone, len(_URGENCY)) for cell in (*self.cells, *self.notes))


_NOTHING = Cell("-", "quiet")


class Summary:
    """Whatever needs attention comes first."""

    def __init__(self, status: Status) -> None:
        self._now = datetime.fromisoformat(status["time"])
        self._warnings = (status["karmada"] or {}).get("warnings", {})
        self.time: str = status["time"]
        self.version: str = status["version"]
        self.readiness = Cell("ready", "good") if status["ready"] else Cell("not ready", "bad")
        self.facts = list(_facts(status))
        self.notices = list(_notices(status))

        rows = [self._cluster(cluster) for cluster in status["clusters"]]
        rows += [_rejected(name, why) for name, why in status["rejected"].items()]
        self.clusters = sorted(rows, key=lambda row: (row.urgency, row.cells[0].text))
        self.tally = [
            Cell(f"{count} {health.text}", health.tone)
            for health, count in Counter(row.cells[1] for row in self.clusters).items()
        ]

        self.certificates: list[Row] = []
        self.more_certificates: list[Row] = []  # valid ones, where there are many
        few = len(status["certificates"]) <= FEW_CERTIFICATES
        for each in status["certificates"]:
            matters = few or each["state"] != "valid" or each["role"] in ("serving", "ownCA")
            shelf = self.certificates if matters else self.more_certificates
            shelf.append(self._certificate(each))
        self.certificates.sort(key=lambda row: row.urgency)

    def _cluster(self, cluster: Status) -> Row:
        endpoints, rate = cluster["endpoints"], cluster["cache"]["hitRate"]
        shown = [each["certificate"] for each in endpoints if each["certificate"]]
        first_to_go = min(
            shown, key=lambda each: (each["state"] == "valid", each["notAfter"] or ""), default=None
        )
        version = cluster["kubernetesVersion"]
        cells = [
            Cell(cluster["name"], detail=" ".join(each["server"] for each in endpoints)),
            Cell(cluster["health"], _HEALTH.get(cluster["health"], "bad")),
            Cell(version)
            if version
            else Cell("-", "quiet", cluster["kubernetesVersionError"] or ""),
            _policy(cluster["policy"]),
            _negotiated([each["negotiated"] for each in endpoints if each["negotiated"]]),
            self._expiry(first_to_go) if first_to_go else _NOTHING,
            _count(cluster["connections"]),
            _count(cluster["watches"]),
            _NOTHING if rate is None else Cell(f"{rate:.0%}"),
        ]
        return Row(cells, list(self._notes(cluster)))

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
        yield from (Cell(hint, "hint") for hint in cluster["hints"])
        if error := cluster["lastError"]:
            what = "as above" if error["message"] in faults else error["message"]
            yield Cell(f"last error, {self._when(error['time'])}: {what}", "quiet")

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
    if pending := status["pendingLooks"]:
        yield Cell(f"Still looking at {pending} of the members; ask again for the rest.", "hint")


def _rejected(name: str, why: str) -> Row:
    rest = [_NOTHING] * (len(CLUSTER_COLUMNS) - 2)
    return Row([Cell(name), Cell("rejected", "bad"), *rest], [Cell(why, "bad")])


def _policy(policy: Status) -> Cell:
    suites, level = policy["cipherSuites"], policy["securityLevel"]
    details = [f"{len(suites)} listed suite{'s' * (len(suites) > 1)}"] if suites else []
    details += [f"security level {level}"] if level != 2 else []
    versions = describe_range(Version(policy["minVersion"]), Version(policy["maxVersion"]))
    return Cell(versions, detail=", ".join(details))


def _negotiated(hops: list[Status]) -> Cell:
    if not hops:
        return _NOTHING
    versions = " and ".join(sorted({hop["version"] for hop in hops}))
    return Cell(f"TLS {versions}", detail=" ".join(sorted({hop["suite"] for hop in hops})))


def _count(number: int) -> Cell:
    return Cell(str(number), "" if number else "quiet")
