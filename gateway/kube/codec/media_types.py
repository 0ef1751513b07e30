"""What callers may send and ask for. Between the gateway and the member it is always JSON."""

from gateway.http.messages import Headers
from gateway.http.negotiation import MediaRange, accepted_types

JSON = "application/json"
YAML = "application/yaml"
PROTOBUF = "application/vnd.kubernetes.protobuf"
APPLY_PATCH = "application/apply-patch+yaml"
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"


def json_accept(headers: Headers) -> bytes | None:
    """The caller's Accept with only JSON left, or None if it takes neither JSON nor protobuf.

    Parameters stay, as they ask for Tables, metadata and aggregated discovery. Clients that ask
    for protobuf choose their decoder by the answer's Content-Type.
    """
    offers = accepted_types(headers) or [MediaRange(JSON, "")]
    for usable in ((JSON, "application/*", "*/*"), (PROTOBUF,)):
        kept = [JSON + offer.suffix for offer in offers if offer.media_type in usable]
        if kept:
            return ",".join(kept).encode("latin-1")
    return None
