"""Fields that a member takes without a word, and does not keep."""

import re
from collections.abc import Iterator
from typing import Any

from gateway.http.messages import Response
from gateway.kube.api.subrequests import object_in
from gateway.kube.codec.documents import Object
from gateway.kube.translate.rules.place import Steps, path_of
from gateway.preflight.results import Result, Verdict, warnings_in

_ADAPTED = re.compile(r"adapted (\S+) for cluster ")


def silent_loss(checked: Response, fix: str) -> Result | None:
    """What the field checks find in a write that the cluster's own settings let through."""
    if not checked.fields:
        return None
    warnings = warnings_in(checked)
    adapted = [
        re.sub(r"\[\d+]", "[]", found[1]) for found in map(_ADAPTED.match, warnings) if found
    ]
    fields = tuple(dict.fromkeys((*checked.fields, *adapted)))
    is_advisory = checked.verdict == Verdict.ADVISORY and not adapted
    reason = f"dropped with no Warning: {', '.join(fields)}; {fix}"
    return Result(Verdict.ADVISORY if is_advisory else Verdict.LOSSY, fields, (reason,))


def unknown_fields(sent: Object, response: Response) -> Result | None:
    """Of a custom resource. Where the member only prunes them, kubectl refuses them itself."""
    content = {name: value for name, value in sent.items() if name not in ("metadata", "status")}
    fields = tuple(map(path_of, _missing(content, object_in(response), ())))
    reasons = tuple(f'unknown field "{each}"' for each in fields)
    return Result(Verdict.REFUSED, fields, reasons) if fields else None


def _missing(sent: Any, kept: Any, steps: Steps) -> Iterator[Steps]:
    if isinstance(sent, dict) and isinstance(kept, dict):
        for name, value in sent.items():
            if name not in kept and value is not None:
                yield *steps, name
            elif name != "metadata":  # a server rewrites that of an embedded object
                yield from _missing(value, kept.get(name), (*steps, name))
    elif isinstance(sent, list) and isinstance(kept, list) and len(sent) == len(kept):
        for index, pair in enumerate(zip(sent, kept, strict=True)):
            yield from _missing(*pair, (*steps, index))
