"""The settings of a cluster's `translate` section."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator

from gateway.config.fields import AnyCase, OneOrMany, Section


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.ASCII):
            raise ValueError(f"expected {expected}")
        return text.strip()

    return AfterValidator(check)


_FieldName = Annotated[
    str,
    _matching(
        r"[a-z][\w-]{0,62}(\[\])?(\.[\w-]{1,63}(\[\])?){0,20}",
        "a field, such as suspend or spec.suspend",
    ),
]
_Excluded = Annotated[
    str,
    _matching(
        r"[a-z0-9.-]{1,253}/v\d\w{0,12}(/[a-z]{1,63})?",
        "a version or resource, such as policy/v1beta1 or batch/v1/cronjobs",
    ),
]
_GitVersion = Annotated[
    str, _matching(r"v1\.\d{1,3}\.\d{1,3}([+-][\w.+-]{1,60})?", "a version such as v1.34.0")
]


class Translate(Section):
    enabled: bool = False
    """Serve seven kinds in the API versions that the member lacks."""
    emulate: Annotated[Literal["current", "legacy", "both"], AnyCase] | None = None
    """Serve newer versions and check fields, or serve removed versions. It implies enabled."""
    lossy: Annotated[Literal["reject", "warn"], AnyCase] = "reject"
    """What becomes of a field that the member cannot honour."""
    allow: Annotated[tuple[_FieldName, ...], OneOrMany] = ()
    """Fields that are accepted with a Warning, whatever else applies."""
    exclude: Annotated[tuple[_Excluded, ...], OneOrMany] = ()
    """API versions or resources that are never added."""
    report_version: _GitVersion | None = None
    """What /version says. Default: the member's own version."""

    @property
    def active(self) -> bool:
        return self.enabled or self.emulate is not None

    @property
    def emulates_current(self) -> bool:
        return self.emulate in ("current", "both")

    @property
    def emulates_legacy(self) -> bool:
        return self.emulate in ("legacy", "both")
