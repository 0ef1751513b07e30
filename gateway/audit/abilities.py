"""What a member can honour: now, by asking it, or after an upgrade, by the tables."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import TypeVar
from urllib.parse import quote

from gateway.audit import kinds
from gateway.config.translate import Translate
from gateway.errors import CommandError
from gateway.kube.api.subrequests import succeeded
from gateway.kube.codec.documents import Object
from gateway.kube.schema.lifetimes import served_in
from gateway.kube.translate.kinds.model import Kind
from gateway.kube.translate.member.added_versions import AddedVersions
from gateway.kube.translate.member.catalog import Catalog
from gateway.kube.translate.member.facts import Inquirer, no_trial
from gateway.kube.translate.member.prerequisites import is_labelled, priority_classes_path
from gateway.kube.translate.objects.review import FieldReview, GateQuestion, review
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules import questions
from gateway.kube.translate.rules.place import MemberFacts, Unanswered
from gateway.kube.translate.rules.scheduling import CRITICAL_CLASS
from gateway.members.client import MemberClient

T = TypeVar("T")

_REMEMBERED_SECONDS = 3600  # longer than an audit takes
_MAX_ANSWERS = 1000  # sets of them, one for each kind and namespace


@dataclass(frozen=True, slots=True)
class HasIngressClass:
    """A question that only an audit asks."""

    name: str


class Abilities:
    """Those of the member as it is. Make a new one for each audit."""

    def __init__(self, client: MemberClient, minor: int) -> None:
        self.client, self.minor = client, minor
        self._catalog = Catalog(client.direct, _REMEMBERED_SECONDS)
        self._inquirer = Inquirer(client.direct, self._catalog)
        # An undo record may come from a gateway with other settings, so no rule is left out.
        self._facts = self.facts_under(Translate(emulate="both"))
        self._answers: dict[tuple[str, str], dict[Hashable, object]] = {}
        self._unlabelled: set[str] | None = None

    def facts_under(self, settings: Translate) -> MemberFacts:
        return MemberFacts(
            self.minor,
            has_release=True,
            emulates_current=settings.emulates_current or not settings.active,
            emulates_legacy=settings.emulates_legacy,
            offered=AddedVersions(settings, self._catalog).offered,
        )

    async def versions_of(self, kind: Kind) -> list[str]:
        """Those in which it can be listed, newest first."""
        found = await self._catalog.resources(self.client.caller, kind.api_versions)
        return [
            version
            for version, entries in found.items()
            for entry in entries
            if entry.get("name") == kind.resource and "list" in (entry.get("verbs") or ())
        ]

    async def view(self, kind: Kind, version: str) -> View:
        presumed = kinds.presumed_view(kind, version, self._facts)
        schemas = await self._catalog.schemas(self.client.caller)
        return replace(presumed, member=schemas.by_kind.get((version, kind.name), presumed.member))

    async def settle(self, step: Callable[[View], T], view: View, namespace: str) -> T:
        """Run a pure step again and again, until its questions about the member are answered."""
        if len(self._answers) > _MAX_ANSWERS:
            self._answers.clear()
        answers = self._answers.setdefault((view.kind.name, namespace), {})
        view = replace(view, facts=replace(view.facts, namespace=namespace, answers=answers))
        while True:
            try:
                return step(view)
            except Unanswered as unanswered:
                answers[unanswered.question] = await self._answer(unanswered.question, view)

    async def holds(self, needed: questions.Prerequisite) -> bool:
        if isinstance(needed, questions.LabelledNamespaces):
            unlabelled = await self._unlabelled_namespaces()
            return not (unlabelled if needed.names is None else unlabelled & set(needed.names))
        return await self._has_class(priority_classes_path(self.minor), CRITICAL_CLASS)

    async def _has_class(self, collection: str, name: str) -> bool:
        response = await self.client.send(b"GET", f"{collection}/{quote(name, safe='')}")
        if not succeeded(response) and response.status != 404:
            raise CommandError(f"it answered {response.status} for the class {name}")
        return succeeded(response)

    async def _unlabelled_namespaces(self) -> set[str]:
        if self._unlabelled is None:
            found = self.client.items("/api/v1/namespaces")
            self._unlabelled = {n["metadata"]["name"] async for n in found if not is_labelled(n)}
        return self._unlabelled

    async def _answer(self, question: Hashable, view: View) -> object:
        if isinstance(question, HasIngressClass):
            paths = (f"/apis/networking.k8s.io/{v}/ingressclasses" for v in ("v1", "v1beta1"))
            return any([await self._has_class(path, question.name) for path in paths])
        answer = await self._inquirer.answer(question, view, self.client.caller, no_trial)
        if isinstance(question, questions.Nodes) and not answer:
            # A write goes by the release where it cannot list the nodes. A repair must not guess.
            async for _ in self.client.items("/api/v1/nodes"):
                raise CommandError("its nodes could not be read; try again")
        return answer


class AbilitiesAfterUpgrade(Abilities):
    """Those of a release with its default feature gates, whose nodes have been upgraded too."""

    async def versions_of(self, kind: Kind) -> list[str]:
        return [each for each in kind.api_versions if self.minor in served_in(each, kind.resource)]

    async def view(self, kind: Kind, version: str) -> View:
        return kinds.presumed_view(kind, version, self._facts)

    async def holds(self, needed: questions.Prerequisite) -> bool:
        return True

    async def _answer(self, question: Hashable, view: View) -> object:
        match question:
            case GateQuestion():
                return question.gate.is_on_by_default(self.minor)
            case questions.Serves(version, resource):
                return self.minor in served_in(version, resource)
            case questions.Nodes() | questions.RefusedValues():
                return frozenset()
        return await super()._answer(question, view)


def reviewed(obj: Object, view: View) -> FieldReview:
    """For a step that `Abilities.settle` runs."""
    return answered(review(obj, view))


def answered(found: FieldReview) -> FieldReview:
    for question in found.questions:
        raise Unanswered(question)
    return found
