"""How a caller is told that a write is invalid, or will not mean all that it says."""

from gateway.http.messages import Headers, Response
from gateway.kube.api.status import status_response, warning
from gateway.kube.translate.kinds.model import Problem
from gateway.kube.translate.translation import Loss, Translation, group_of

MAX_REPORTED = 20
MAX_FIELD_LENGTH = 256


class Invalid(Exception):
    """Ends a write with the 422 that an API server would make of these problems."""

    def __init__(self, translation: Translation, name: str, problems: list[Problem]) -> None:
        super().__init__(name)
        self.response = _status(translation, name, problems)


def refused(losses: list[Loss], cluster: str, *, reject_lossy: bool) -> list[Problem]:
    problems = []
    for loss in _one_of_each(losses):
        lacks = f"cluster {cluster} cannot honour this field"
        if loss.essential:
            problems.append(Problem(loss.field, f"{lacks}; do without it"))
        elif reject_lossy and not loss.consequence:
            first = f" {_unless(loss)};" if loss.gate else "; check its spelling,"
            fix = "remove it, or set translate.lossy: warn in the gateway"
            problems.append(Problem(loss.field, f"{lacks}{first} {fix}"))
    return problems


def warnings(losses: list[Loss], cluster: str, *, stored: bool) -> Headers:
    """For a write that the member refused, they may be what explains its error."""
    return [
        warning(
            f"cluster {cluster} cannot honour {loss.field[:MAX_FIELD_LENGTH]}"
            + _outcome(loss, stored)
        )
        for loss in _one_of_each(losses)[:MAX_REPORTED]
    ]


def _outcome(loss: Loss, stored: bool) -> str:
    if loss.gate:
        return f" {_unless(loss)}"
    if not stored:
        return ": it judged the object without this field"
    return f": {loss.consequence or 'the value is kept, but has no effect'}"


def _unless(loss: Loss) -> str:
    return f"unless its feature gate {loss.gate} is on, which by default it is not"


def _status(translation: Translation, name: str, problems: list[Problem]) -> Response:
    kind, group = translation.kind.name, group_of(translation.asked)
    causes = [
        {
            "reason": "FieldValueInvalid",
            "field": problem.field[:MAX_FIELD_LENGTH],
            "message": problem.detail,
        }
        for problem in problems[:MAX_REPORTED]
    ]
    listed = ", ".join(f"{cause['field']}: {cause['message']}" for cause in causes)
    return status_response(
        422,
        f'{kind}.{group} "{name}" is invalid: {listed}',
        {"name": name, "group": group, "kind": kind, "causes": causes},
    )


def _one_of_each(losses: list[Loss]) -> list[Loss]:
    """A field that every element of a list has is reported for the first."""
    firsts: dict[str, Loss] = {}
    for loss in losses:
        firsts.setdefault(loss.gap.pattern, loss)
    return list(firsts.values())
