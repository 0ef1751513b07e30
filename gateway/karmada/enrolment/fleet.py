"""Enrolling or unenrolling many members at once. One member's failure stops no other."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from gateway.config.problems import ConfigError
from gateway.errors import CommandError
from gateway.karmada.client.answers import explain
from gateway.karmada.client.api import Api
from gateway.karmada.diagnosis.doctor import Doctor
from gateway.karmada.enrolment.enroller import AGENT_PATCH_ADVICE, Enroller, EnrolmentResult
from gateway.karmada.model.needs import some_fields
from gateway.karmada.model.objects import ClusterObject, Json
from gateway.karmada.model.problems import needs_enrolment
from gateway.tasks import map_concurrently
from gateway.text import hide_password, printable

Operation = Callable[[Enroller], Awaitable[EnrolmentResult]]


@dataclass(frozen=True, slots=True)
class MemberResult:
    name: str
    messages: list[str]
    outcome: EnrolmentResult = field(default_factory=EnrolmentResult)
    error: CommandError | None = None
    skipped: bool = False

    @property
    def result(self) -> str:
        if self.error or self.skipped:
            return "failed" if self.error else "skipped"
        return "changed" if self.outcome.changed else "unchanged"

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "result": self.result,
            "error": str(self.error) if self.error else None,
            "messages": self.messages,
            "warnings": [printable(each) for each in self.outcome.warnings],
            "restart": list(self.outcome.restart),
            "agentFlags": [hide_password(each) for each in self.outcome.agent_flags],
        }


async def apply_to_member(
    api: Api,
    name: str,
    operation: Operation,
    *,
    dry_run: bool = False,
    say: Callable[[str], None] = lambda text: None,
) -> MemberResult:
    messages: list[str] = []

    def record(text: str) -> None:
        messages.append(text)
        say(text)

    try:
        return MemberResult(
            name, messages, await operation(Enroller(api, name, record, dry_run=dry_run))
        )
    except ConfigError:  # the kubeconfig is at fault, for every member alike
        raise
    except CommandError as error:
        return MemberResult(name, messages, error=error)
    except (LookupError, TypeError, ValueError) as error:  # a malformed Cluster or Secret
        return MemberResult(name, messages, error=CommandError(explain(error)))


async def not_needed(doctor: Doctor, clusters: Sequence[ClusterObject]) -> list[MemberResult]:
    """A result for each of these that `--needed` leaves out, with the reason."""
    results = []
    for found in await map_concurrently(doctor.diagnose, clusters):
        name = found.cluster.name
        if needs_enrolment(found.cluster, found.needs):
            continue
        if found.cluster.pulls and found.needs_gateway is not False:
            messages = ["It is in pull mode, and enrolling would not help.", AGENT_PATCH_ADVICE]
            results.append(MemberResult(name, messages, skipped=True))
        elif found.needs_gateway is None:
            why = "; ".join(found.notes)
            error = CommandError(f"cannot tell whether {name} needs the gateway: {why}")
            results.append(MemberResult(name, [], error=error))
        else:
            messages = ["It does not need the gateway."]
            if fields := found.needs.gated_fields:
                messages.append(
                    f"It drops {some_fields(fields)}. To guard those, leave out --needed."
                )
            results.append(MemberResult(name, messages, skipped=True))
    return results
