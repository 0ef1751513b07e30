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
    enabled: bool | None = None
    """false turns translation off. true with no emulate means emulate: both."""
    emulate: Annotated[Literal["current", "legacy", "both"], AnyCase] | None = None
    """Which API versions to add: today's, removed ones, or both. Default: current."""
    lossy: Annotated[Literal["reject", "warn"], AnyCase] = "reject"
    """What becomes of a field that the member cannot honour."""
    allow: Annotated[tuple[_FieldName, ...], OneOrMany] = ()
    """Fields that are accepted with a Warning, whatever else applies."""
    exclude: Annotated[tuple[_Excluded, ...], OneOrMany] = ()
    """API versions or resources that are never added."""
    report_version: _GitVersion | None = None
    """What /version says. Default: the member's own version."""

    @property
    def mode(self) -> str:
        """current, legacy, both or off."""
        if self.enabled is False:
            return "off"
        return self.emulate or ("both" if self.enabled else "current")

    @property
    def active(self) -> bool:
        return self.mode != "off"

    @property
    def emulates_current(self) -> bool:
        return self.mode in ("current", "both")

    @property
    def emulates_legacy(self) -> bool:
        return self.mode in ("legacy", "both")
