"""Keeping a wrong CA out of a member's caBundle, and taking back what a failed enrolment added."""

import base64

from gateway.errors import CommandError
from gateway.karmada.model import bundles
from gateway.karmada.model.annotations import ADDED_CAS, CA_ADDED_AT
from gateway.karmada.model.objects import Json, Trust
from gateway.tls.certificates import subject, timestamp

_FIX = "check that it is the gateway's current file (`skewgate ca show`), or give --force"


def check_succession(trust: Trust, ca: bytes, *, is_checked: bool) -> None:
    """Raises CommandError if no step of a rotation leads from the enrolled CAs to these.

    The check through the gateway proves that one CA of the file signs, and nothing of the others.
    """
    present, given = bundles.read(trust.bundle), bundles.read(ca)
    enrolled = [each for digest, each in present.items() if digest in trust.added]
    keys = [each.public_key() for each in given.values()]  # a renewal keeps the key
    if enrolled and not is_checked and not any(each.public_key() in keys for each in enrolled):
        raise CommandError(
            "the CA file has none of the CAs that this member was enrolled with, and there is no "
            f"check through the gateway to show that it is right; {_FIX}"
        )
    kept = [each for each in enrolled if each in given.values()]
    oldest = min((each.not_valid_before_utc for each in kept), default=None)
    for digest, each in given.items():
        if oldest and digest not in present and each.not_valid_before_utc < oldest:
            raise CommandError(
                f"the CA file adds {subject(each)}, which is older than the CA that is trusted "
                f"now, so it may be a retired one; {_FIX}"
            )


def take_back(now: Trust, before: Trust, ca: bytes) -> Json:
    """Undoes `add_trust`, and leaves what another writer has changed since."""
    held_before, held_now = bundles.read(before.bundle).keys(), bundles.read(now.bundle).keys()
    appended = (bundles.read(ca).keys() - held_before) & held_now & now.added
    if not appended or not (before.added & held_before) <= held_now:
        return {}  # in the second case the former CA is gone, and only the new one is left
    added = (now.added - appended) | (before.added & appended)
    notes = {
        ADDED_CAS: ",".join(sorted(added)) or None,
        CA_ADDED_AT: before.added_at and timestamp(before.added_at),
    }
    bundle = base64.b64encode(bundles.remove(now.bundle, appended)).decode()
    return {"metadata": {"annotations": notes}, "data": {"caBundle": bundle}}
