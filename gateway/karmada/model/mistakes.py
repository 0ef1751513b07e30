"""The settings of a Cluster whose annotations have mistakes.

They follow from the Cluster alone, so every replica has the same, before and after a restart. A
wrong annotation is left out, and the others stay in force. Leaving one out could loosen TLS, so
where it plainly asks for stricter TLS, that is done.
"""

import re
from collections.abc import Callable, Mapping

from gateway.config.schema import Cluster, MemberTls
from gateway.karmada.model.annotations import ENROLMENT, PREFIX, SETTINGS
from gateway.text import nearest
from gateway.tls.suites import BY_NAME, split_suites

Build = Callable[[Mapping[str, str]], Cluster | None]

_SUITES = f"{PREFIX}tls-cipher-suites"
_MAX_LENGTH = 4000  # all suites fit; guessing at longer text would only cost time


def usable_annotations(written: Mapping[str, str], build: Build) -> dict[str, str]:
    """What is served in place of `written`. `build` gives None for annotations with an error."""
    known = {name: written[name] for name in SETTINGS if name in written}
    if _SUITES in known:
        known[_SUITES] = _likely_value(_SUITES, known[_SUITES])
    usable = _consistent(known, build)
    for name in sorted(written.keys() - usable.keys() - set(ENROLMENT)):
        meant = _likely_name(name)
        if meant and meant not in usable and SETTINGS[meant][0] == "tls":
            guessed = usable | {meant: _likely_value(meant, written[name])}
            before, after = build(usable), build(guessed)
            if before and after and _is_no_looser(after.tls, before.tls):
                usable = guessed
    return usable


def _consistent(annotations: dict[str, str], build: Build) -> dict[str, str]:
    """Of two that contradict each other, the first stays: so a floor outlasts a ceiling."""
    kept: dict[str, str] = {}
    count = -1
    while count < len(kept):  # one may need another that comes after it
        count = len(kept)
        for name, value in annotations.items():
            if name not in kept and build(kept | {name: value}):
                kept[name] = value
    return kept


def _likely_name(name: str) -> str | None:
    guess = nearest(name.removeprefix(PREFIX), (each.removeprefix(PREFIX) for each in SETTINGS))
    return guess and PREFIX + guess


def _likely_value(name: str, text: str) -> str:
    text = text[:_MAX_LENGTH]
    match SETTINGS[name][1]:
        case "minVersion" | "maxVersion" if found := re.search(r"1\D{0,2}([0-3])", text):
            return f"1.{found[1]}"
        case "securityLevel" if found := re.search(r"[0-5]", text):
            return found[0]
        case "allowCommonName":
            return nearest(text, ("true", "false")) or text
        case "cipherSuites":
            return ",".join(filter(None, map(_likely_suite, split_suites(text)[:64]))) or text
    return text


def _likely_suite(name: str) -> str | None:
    """A weak suite counts only when it is spelt right."""
    if name.upper() in BY_NAME:
        return name
    guess = nearest(name[:100], BY_NAME, cutoff=0.8)
    return guess if guess and BY_NAME[guess].is_modern else None


def _is_no_looser(tls: MemberTls, other: MemberTls) -> bool:
    return (
        tls.min_version >= other.min_version
        and tls.max_version >= other.max_version
        and tls.security_level >= other.security_level
        and set(tls.policy.suites) <= set(other.policy.suites)
        and tls.allow_common_name <= other.allow_common_name
        and tls.server_name == other.server_name
    )
