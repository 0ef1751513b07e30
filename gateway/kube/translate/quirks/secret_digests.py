"""Digests of a Secret's values, which release 0.2.0 put in its records of owners."""

from gateway.kube.translate.quirks.apply import owners, records
from gateway.kube.translate.quirks.model import Quirk

QUIRK = Quirk(
    affects=lambda view: True,
    mend=lambda secret, stored, sent: records.remove_secret_digests(secret),
    needs_stored=lambda sent, view: (
        sent.verb == "patch" and view.facts.minor < owners.HAS_APPLY_FROM
    ),
    has_work=lambda sent: records.PREFIX.encode() in sent.text,
)
