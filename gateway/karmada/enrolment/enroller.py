"""Putting the gateway in a member's path, and taking it out, in steps that can be interrupted."""

import contextlib
import shlex
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace

from gateway.config.files import Files
from gateway.config.problems import ConfigError
from gateway.errors import CommandError
from gateway.karmada.client.answers import ApiError, explain
from gateway.karmada.client.api import Api
from gateway.karmada.client.members import no_such_cluster, read_member
from gateway.karmada.diagnosis.departure import Departure, find_harms
from gateway.karmada.diagnosis.release import present_release
from gateway.karmada.enrolment.editor import Editor
from gateway.karmada.enrolment.reach import check_reach
from gateway.karmada.enrolment.route import EnrollOptions, choose_route, is_loopback
from gateway.karmada.model import patches
from gateway.karmada.model.annotations import ENROLL_LABEL, MODE
from gateway.karmada.model.labels import relabel
from gateway.karmada.model.objects import ClusterObject, Trust, cluster_path
from gateway.karmada.model.patches import GatewayRoute
from gateway.karmada.model.problems import PATCH_AGENT
from gateway.karmada.model.trust import check_succession, take_back
from gateway.kube.translate.objects.capabilities import LABEL_PREFIX
from gateway.plan.load import Loaded
from gateway.text import hide_password, printable

LOOPBACK_WARNING = (
    "the gateway's address is loopback, and every component of Karmada will use it. "
    "Each needs a gateway in its own pod."
)
AGENT_PATCH_ADVICE = (
    "Its agent reaches the member by itself. On Kubernetes 1.18 or older, or for translation, it "
    f"needs a gateway in its own pod: {PATCH_AGENT}"
)


@dataclass(frozen=True, slots=True)
class EnrolmentResult:
    changed: bool = False
    restart: tuple[str, ...] = ()  # components whose watches keep the previous route or CA
    agent_flags: tuple[str, ...] = ()  # that a pull member's agent must be restarted with
    warnings: tuple[str, ...] = ()


class Enroller:
    """Enrolls or unenrolls one member, and tells `say` of each step."""

    def __init__(self, api: Api, name: str, say: Callable[[str], None], *, dry_run: bool) -> None:
        self._api = api
        self._name = name
        self._output = say
        self._dry_run = dry_run
        self._cluster = Editor(
            api, f"Cluster {name}", cluster_path(name), ClusterObject.of, dry_run=dry_run
        )
        self._secret: Editor[Trust] | None = None

    async def enroll(self, options: EnrollOptions) -> EnrolmentResult:
        cluster = await self._open()
        if cluster.has_no_endpoint:
            self._say(
                f"{self._name} is in pull mode and has no endpoint, so there is nothing to enroll. "
                "For the cluster proxy, give karmada-agent --cluster-api-endpoint first."
            )
            self._say(AGENT_PATCH_ADVICE)
            return EnrolmentResult()
        route = choose_route(cluster, options)
        patches.check_fit(cluster, route)

        files = Files()
        member = await read_member(self._api, cluster, options.loaded, files, options.ca)
        trust = None
        if self._secret and not cluster.insecure:
            trust = member.trust or await self._secret.read()  # which raises the reason
            patches.add_trust(trust, options.ca)  # raises now if it would later
            if not options.force:
                check_succession(trust, options.ca, is_checked=options.checks(route))

        spec = route.spec(self._name)
        switched = not cluster.pulls and patches.spec_differs(cluster, spec)
        # Trust changes only after the check, so not even a killed run leaves a wrong CA behind.
        async with self._undoing_on_failure(cluster, trust, spec, options.ca):
            recorded = await self._cluster.change(lambda now: patches.record(now, route))
            self._report(recorded, f"Recorded the enrolment in the annotations of {self._name}.")
            await self._check(cluster, route, options)
            release = await present_release(member, files)
            trusted = trust is not None and await self._edit_secret(
                lambda now: patches.add_trust(now, options.ca)
            )
            place = f"caBundle in the Secret {cluster.secret}"
            self._report(trusted, f"Added the gateway's CA to {place}.")
            written = await self._cluster.change(
                lambda now: patches.combined(patches.switch(now, route), relabel(now, release))
            )
            self._report(switched, f"Pointed spec.{next(iter(spec), '')} at the gateway.")
            labelled = bool(relabel(replace(cluster, annotations={MODE: route.mode}), release))
            self._report(labelled, f"Labelled it with what it can run, under {LABEL_PREFIX}.")
            dropped = trust is not None and await self._edit_secret(
                lambda now: patches.drop_trust(now, keep=options.ca)
            )
            self._report(dropped, "Removed the gateway's former CA from caBundle.")

        flags = patches.agent_flags(cluster, spec) if cluster.pulls else []
        changed = trusted or recorded or written or dropped
        self._summarise(changed or bool(flags))
        if flags:
            self._say(_agent_advice(self._name, flags))
        if cluster.pulls:
            self._say(AGENT_PATCH_ADVICE)
        restart: tuple[str, ...] = ()
        if switched or flags:
            restart = _watchers(cluster)
        elif trusted and route.url:
            restart = (*_watchers(cluster), "karmada-metrics-adapter")
        elif trusted:
            self._say("No restart is needed: karmada-aggregated-apiserver rereads caBundle.")
        loopback = route.url and (switched or flags) and is_loopback(route)
        return EnrolmentResult(
            changed, restart, tuple(flags), (LOOPBACK_WARNING,) if loopback else ()
        )

    async def unenroll(
        self, loaded: Loaded | None = None, *, force: bool = False
    ) -> EnrolmentResult:
        """`loaded` is the gateway's config, where the user has given it."""
        cluster, files = await self._open(), Files()
        member = await read_member(self._api, cluster, loaded, files)
        listeners = loaded.config.listeners if loaded else ()
        patches.check_restorable(cluster, member.trust, listeners)
        own_spec = patches.own_spec(cluster)
        differs = patches.spec_differs(cluster, own_spec)
        if cluster.pulls and differs:  # the agent's next start would undo whatever we wrote
            flags = patches.agent_flags(cluster, own_spec)
            advice = printable(hide_password(_agent_advice(self._name, flags)))
            raise CommandError(f"nothing is changed yet. {advice} Then run this again.")
        # The controllers' watches stay on the gateway even after the spec has been reverted.
        controllers_leave = not cluster.pulls and bool(differs or cluster.route_url)
        harms, release = [], None
        if controllers_leave or cluster.mode:
            departure = await Departure.of(
                self._api, member, files, controllers_leave=controllers_leave
            )
            harms, release = await find_harms(departure), departure.release
        if not force and any(each.refuses for each in harms):
            reasons = (f"- {printable(each.text)}" for each in harms)
            outcome = "Nothing is changed. --force unenrolls it all the same."
            raise CommandError("\n".join([f"{self._name} stays enrolled:", *reasons, outcome]))

        restored = await self._cluster.change(
            lambda now: patches.combined(
                relabel(replace(now, annotations={}), release), patches.restore(now)
            )
        )
        cluster_now = await self._cluster.read()
        # A webhook or another writer may have put the gateway back. Its CA must then stay.
        if patches.spec_differs(cluster_now, own_spec):
            raise CommandError(
                f"another writer has changed the spec of {self._name} again, so it may still "
                f"point at the gateway; have it set spec.apiEndpoint to "
                f"{printable(own_spec['apiEndpoint'])} and drop the gateway's spec.proxyURL, "
                "then run this again"
            )
        self._report(restored, f"Restored the Cluster {self._name}.")
        self._report(cluster.enroll_label is not None, f"Removed its label {ENROLL_LABEL}.")
        self._report(
            restored and bool(cluster_now.capabilities),
            f'Kept the labels under {LABEL_PREFIX} that say "false", so that policies still steer '
            "round it. After an upgrade, `reconcile` or `kubectl label` removes them.",
        )
        try:
            dropped = await self._edit_secret(patches.drop_trust)
        except ApiError as error:
            if error.status != 404:
                raise
            dropped = False
        self._report(dropped, "Removed the gateway's CA from caBundle.")
        self._summarise(restored or dropped)
        restart = _watchers(cluster) if controllers_leave else ()
        return EnrolmentResult(restored or dropped, restart, warnings=tuple(h.text for h in harms))

    async def _check(
        self, cluster: ClusterObject, route: GatewayRoute, options: EnrollOptions
    ) -> None:
        if route.url and options.timeout is not None and not self._dry_run:
            url = patches.own_spec(cluster)["apiEndpoint"]
            via = await options.via_for(route)
            await check_reach(self._name, url, route, options.ca, via, options.timeout)
            self._say(f"The gateway reaches {self._name}.")

    @contextlib.asynccontextmanager
    async def _undoing_on_failure(
        self, before: ClusterObject, trust: Trust | None, spec: dict[str, str], ca: bytes
    ) -> AsyncIterator[None]:
        """Also when cancelled."""
        try:
            yield
        except BaseException as error:
            outcome = await self._undo(before, trust, spec, ca)
            if isinstance(error, CommandError) and not isinstance(error, ConfigError):
                raise CommandError(f"{error}\n{outcome}") from None
            self._say(outcome)
            raise

    async def _undo(
        self, before: ClusterObject, trust: Trust | None, spec: dict[str, str], ca: bytes
    ) -> str:
        try:
            # A write whose answer was lost may have gone through, and Karmada then needs the CA.
            now = await self._cluster.read()
            if patches.spec_differs(before, spec) and not patches.spec_differs(now, spec):
                return "Karmada uses the gateway already. Run this again to finish."
            if trust:
                await self._edit_secret(lambda now: take_back(now, trust, ca))
            await self._cluster.change(lambda now: patches.unrecord(now, before))
        except Exception as error:
            return f"Undoing it failed too: {explain(error)}. Run this again, or unenroll."
        return "Karmada's route and trust are as they were."

    async def _open(self) -> ClusterObject:
        try:
            cluster = await self._cluster.read()
        except ApiError as error:
            if error.status == 404 and f'"{self._name}"' in str(error):
                raise no_such_cluster(self._name) from None
            raise
        if ref := cluster.secret:
            title = f"Secret {ref}"
            self._secret = Editor(self._api, title, ref.path, Trust.of, dry_run=self._dry_run)
        return cluster

    async def _edit_secret(self, patch_for: Callable[[Trust], dict[str, object]]) -> bool:
        return self._secret is not None and await self._secret.change(patch_for)

    def _say(self, text: str) -> None:
        self._output(printable(hide_password(text)))

    def _report(self, changed: bool, what: str) -> None:
        if changed and not self._dry_run:
            self._say(what)

    def _summarise(self, changed: bool) -> None:
        if not changed:
            self._say(f"Nothing to change for {self._name}.")
        elif self._dry_run:
            for line in (*(self._secret.diff() if self._secret else ()), *self._cluster.diff()):
                self._say(line)
            self._say("A dry run: nothing was written, and the gateway was not asked.")


def _agent_advice(name: str, flags: list[str]) -> str:
    return (
        f"{name} is in pull mode, where its agent sets the Cluster's addresses. "
        f"Restart karmada-agent with {shlex.join(flags)}."
    )


def _watchers(cluster: ClusterObject) -> tuple[str, ...]:
    """The components that keep connections to this member."""
    return (
        ("karmada-search",) if cluster.pulls else ("karmada-controller-manager", "karmada-search")
    )
