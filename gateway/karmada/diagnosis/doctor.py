"""For each member: does it need the gateway, and can Karmada use it now? It only reads."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from gateway.config.files import Files
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api
from gateway.karmada.client.direct import Inspection
from gateway.karmada.client.members import KarmadaMember, read_member, true_release
from gateway.karmada.diagnosis import objects
from gateway.karmada.diagnosis.agent import WATCH_LIST, agent_is_direct
from gateway.karmada.diagnosis.release import inspect
from gateway.karmada.model import patches
from gateway.karmada.model.audit_summary import AuditSummary
from gateway.karmada.model.needs import Needs, some_fields
from gateway.karmada.model.objects import ClusterObject, Json, cluster_path
from gateway.karmada.model.problems import Commands, Evidence, MemberProblem, find_problems
from gateway.kube.api.versions import TRUE_VERSION_KEY, Release
from gateway.plan.load import Loaded
from gateway.text import printable

PROXY_SECONDS = 10


@dataclass(frozen=True, slots=True)
class ProxyResult:
    """Of a GET of /version through Karmada's cluster proxy."""

    ok: bool | None  # None: it could not be tried
    summary: str
    detail: str = ""
    git_version: str = ""


@dataclass(frozen=True, slots=True)
class Diagnosis:
    cluster: ClusterObject
    release: Release | None
    needs: Needs
    proxy: ProxyResult
    problems: list[MemberProblem]
    notes: list[str]
    translation: str | None = None  # the mode. None: the gateway is not in the member's path
    audit: AuditSummary | None = None  # this run's, or else the last one of `reconcile`

    @property
    def needs_gateway(self) -> bool | None:
        return bool(self.needs) if self.needs or self.release else None

    def to_json(self) -> Json:
        cluster, proxy = self.cluster, self.proxy
        return {
            "name": cluster.name,
            "release": self.release.git_version if self.release else None,
            "needsGateway": self.needs_gateway,
            "reasons": self.needs.codes,
            "missingAPIs": list(self.needs.missing_apis),
            "missingFields": [*self.needs.missing_fields, *self.needs.gated_fields],
            "syncMode": "Pull" if cluster.pulls else "Push",
            "mode": cluster.mode,
            "translation": self.translation,
            "audit": self.audit.to_json() if self.audit else None,
            "ready": cluster.ready or None,
            "proxy": {"ok": proxy.ok, "summary": proxy.summary, "detail": proxy.detail},
            "problems": [each.to_json() for each in self.problems],
            "notes": self.notes,
        }


@dataclass(frozen=True, slots=True)
class Doctor:
    api: Api
    loaded: Loaded | None
    files: Files
    own_ca: bytes | None = None
    commands: Commands = field(default_factory=Commands)
    controller_started: datetime | None = None
    audits: asyncio.Semaphore | None = None  # None: members' objects are not read

    async def diagnose(self, cluster: ClusterObject) -> Diagnosis:
        member = await read_member(self.api, cluster, self.loaded, self.files, self.own_ca)
        seen, proxy = await asyncio.gather(inspect(member, self.files), self._try_proxy(cluster))
        reported = proxy.git_version or cluster.kubernetes_version
        release = seen.release or true_release(reported, member.settings)
        refused_tls13 = not cluster.mode and "protocol version not supported" in proxy.detail
        needs = Needs.of(release, False if refused_tls13 else seen.has_tls13)

        known, started = release is not None, self.controller_started
        # A status that froze while Ready shows nothing, so the agent's Deployment has to tell.
        agent_matters = cluster.pulls and needs.streaming_lists
        direct = agent_matters and await agent_is_direct(member, self.files)
        evidence = Evidence(cluster, needs, known, member.trust, self.own_ca, started, bool(direct))
        problems = find_problems(evidence, self.commands)
        if member.error and _uses_gateway(cluster):
            unused = "a wrong annotation" if member.settings else "its settings"
            message = f"the gateway cannot use {unused}: {member.error}"
            problems.insert(0, MemberProblem("notServed", message, _edit(cluster)))
        # A symptom is reported only where no cause has been found.
        problems = problems or list(_symptoms(cluster, proxy, "" if known else seen.error))
        notes = [printable(each) for each in _notes(member, needs, seen, proxy)]
        if direct is None:
            notes.append(f"whether its karmada-agent has a gateway or {WATCH_LIST} is not known")
        settings = member.settings if _uses_gateway(cluster) else None
        translation = settings.translate.mode if settings else None
        summary = cluster.audit
        if self.audits and settings and settings.translate.active and seen.release:
            async with self.audits:
                audit = await objects.audit_objects(self.api, member, self.files)
            problems += objects.problems_in(audit, self.commands)
            if unread := objects.what_is_unread(audit):
                notes.append(printable(f"not all of its objects were audited: {unread}"))
            summary = AuditSummary.of(audit)
        return Diagnosis(cluster, release, needs, proxy, problems, notes, translation, summary)

    async def _try_proxy(self, cluster: ClusterObject) -> ProxyResult:
        if not cluster.api_endpoint:
            return ProxyResult(None, "no endpoint")
        try:
            async with asyncio.timeout(PROXY_SECONDS):
                version = await self.api.request("GET", _proxy_path(cluster))
        except TimeoutError:
            return ProxyResult(False, "timeout", f"no answer in {PROXY_SECONDS}s")
        except ApiError as error:
            detail = error.reason or str(error)
            if error.status == 404:
                return ProxyResult(None, "not served", "this control plane has no cluster proxy")
            if error.status == 403 and '"clusters/proxy"' in detail:
                return ProxyResult(None, "not allowed", "you may not get clusters/proxy")
            if error.status == 403 and cluster.ready == "True":  # it has been sent Karmada's RBAC
                return ProxyResult(None, "403", f"the member was reached, and says: {detail}")
            return ProxyResult(False, str(error.status or "failed"), detail)
        git_version = version.get(TRUE_VERSION_KEY) or version.get("gitVersion", "")
        return ProxyResult(True, "ok", git_version=str(git_version))


def _symptoms(cluster: ClusterObject, proxy: ProxyResult, unseen: str) -> Iterator[MemberProblem]:
    if cluster.ready not in ("True", ""):
        reason = f" ({cluster.ready_reason})" if cluster.ready_reason else ""
        component = "karmada-agent" if cluster.pulls else "karmada-controller-manager"
        context = "MEMBER" if cluster.pulls else "HOST"
        logs = f"kubectl --context {context} -n karmada-system logs deployment/{component}"
        message = f"its Ready condition is {cluster.ready}{reason}"
        yield MemberProblem("notReady", message, f"{logs} | grep {cluster.name}")
    if proxy.ok is False:
        message = f"a request through Karmada's cluster proxy failed: {proxy.detail}"
        direct = f"kubectl get --raw {_proxy_path(cluster)} -v 8"
        yield MemberProblem("proxyFails", message, "skewgate status" if cluster.mode else direct)
    elif unseen and not (cluster.ready or cluster.has_no_endpoint):
        yield MemberProblem("unreachable", f"its release is not known: {unseen}", _edit(cluster))


def _notes(
    member: KarmadaMember, needs: Needs, seen: Inspection, proxy: ProxyResult
) -> Iterator[str]:
    cluster, settings = member.cluster, member.settings
    if seen.error and not cluster.has_no_endpoint:
        yield f"it was not inspected directly: {seen.error}"
    if proxy.ok is None and proxy.detail:
        yield f"cluster proxy: {proxy.detail}"
    lacks_something = needs.missing_apis or needs.missing_fields
    if lacks_something and not cluster.pulls and settings and not settings.translate.active:
        annotate = f"kubectl annotate cluster {cluster.name} skewgate/translate-"
        yield f"translation is off; for the API versions and fields that it lacks: {annotate}"
    if needs.gated_fields and not needs and not _uses_gateway(cluster):
        yield (
            f"it silently drops {some_fields(needs.gated_fields)}, which current Kubernetes "
            "still has behind feature gates; if your manifests use them, enroll it by name"
        )


def _uses_gateway(cluster: ClusterObject) -> bool:
    return bool(cluster.mode) or patches.points_at_gateway(cluster)


def _proxy_path(cluster: ClusterObject) -> str:
    return f"{cluster_path(cluster.name)}/proxy/version"


def _edit(cluster: ClusterObject) -> str:
    return f"kubectl edit cluster {cluster.name}"
