"""A caller's own Impersonate-* headers (`kubectl --as`) in mode impersonate.

The member would judge these headers by the gateway's rights. So we first have it check the
caller's own rights, with one SubjectAccessReview for each header.

Hazards:
- An empty Impersonate-User means no impersonation, and so all of the gateway's rights.
- We must read each header as the member will, so a value that could be read two ways is refused.
"""

import re
from dataclasses import dataclass
from urllib.parse import unquote

import orjson

from gateway.credentials.credential import Credential
from gateway.http.coroutines import fetch_whole
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Header, Request, with_length
from gateway.http.stream import Handler
from gateway.proxy.identity import Identity, is_plain, refusal

MAX_HEADERS = 64
MAX_REVIEW_BYTES = 2**20

_REVIEWS = b"/apis/authorization.k8s.io/v1/subjectaccessreviews"
_AUTHENTICATION = "authentication.k8s.io"
_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SERVICE_ACCOUNT = re.compile(
    rf"system:serviceaccount:(?=[^:]{{1,63}}:.{{1,253}}\Z)({_LABEL}):({_LABEL}(?:\.{_LABEL})*)"
)
_EXTRA = re.compile(r"impersonate-extra-((?:[^%]|%[0-9a-f]{2})+)")


@dataclass(frozen=True, slots=True)
class Subject:
    """One thing to impersonate, as the resource that RBAC grants it by."""

    resource: str
    name: str
    group: str = ""
    subresource: str = ""
    namespace: str = ""

    def __str__(self) -> str:
        resource = "/".join(filter(None, (self.resource, self.subresource)))
        where = f' in the namespace "{self.namespace}"' if self.namespace else ""
        return f'{resource} "{self.name}"{where}'


class ReviewFailed(Failure):
    def __init__(self, status: int) -> None:
        what = f"the member answered {status} to a SubjectAccessReview, so --as cannot be checked"
        fix = "let the gateway's credential create subjectaccessreviews"
        super().__init__(f"{what}; {fix}", 503, cause=Cause.CREDENTIAL, unprocessed=True)
        self.member_status = status


def subjects_of(headers: list[Header]) -> list[Subject]:
    """What a caller's Impersonate-* headers ask for. Raises Failure."""
    if len(headers) > MAX_HEADERS:
        raise refusal(400, f"there are over {MAX_HEADERS} Impersonate-* headers; send fewer")
    if [name.lower() for name, _ in headers].count(b"impersonate-user") != 1:
        raise refusal(400, "impersonation needs one Impersonate-User header; add --as")
    try:
        subjects = [_subject(name.decode().lower(), value.decode()) for name, value in headers]
    except UnicodeError:
        raise refusal(400, "an Impersonate-* header is not UTF-8; correct it") from None
    return list(dict.fromkeys(subjects))


def _subject(header: str, value: str) -> Subject:
    if not is_plain(value):
        raise refusal(400, "an Impersonate-* header is empty or not plain text; correct it")
    if header == "impersonate-user":
        if account := _SERVICE_ACCOUNT.fullmatch(value):
            return Subject("serviceaccounts", account[2], namespace=account[1])
        return Subject("users", value)
    if header == "impersonate-group":
        return Subject("groups", value)
    if header == "impersonate-uid":
        return Subject("uids", value, _AUTHENTICATION)
    if extra := _EXTRA.fullmatch(header):
        return Subject("userextras", value, _AUTHENTICATION, unquote(extra[1], errors="strict"))
    raise refusal(400, "an Impersonate-* header is none of User, Group, Uid and Extra; remove it")


async def authorize(
    caller: Identity, subjects: list[Subject], credential: Credential, member: Handler
) -> None:
    """Raises Failure unless the member says that the caller may impersonate every subject."""
    for subject in subjects:
        if not await _is_allowed(caller, subject, credential, member):
            fix = "grant it the verb impersonate on the member"
            raise refusal(403, f'User "{caller.user}" cannot impersonate {subject}; {fix}')


async def _is_allowed(
    caller: Identity, subject: Subject, credential: Credential, member: Handler
) -> bool:
    attributes = {
        "verb": "impersonate",
        "group": subject.group,
        "version": "v1" if subject.group else "",
        "resource": subject.resource,
        "subresource": subject.subresource,
        "namespace": subject.namespace,
        "name": subject.name,
    }
    spec = {"user": caller.user, "groups": _groups(caller), "resourceAttributes": attributes}
    body = orjson.dumps(
        {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
    )
    headers = [(name, b"application/json") for name in (b"Content-Type", b"Accept")]
    headers = with_length([*headers, *credential.headers], body)
    request = Request(b"POST", _REVIEWS, headers, body, privileged=True)
    response = await fetch_whole(member, request, MAX_REVIEW_BYTES)
    if response.status not in (200, 201):
        raise ReviewFailed(response.status)
    try:
        return orjson.loads(response.body)["status"]["allowed"] is True
    except (orjson.JSONDecodeError, KeyError, TypeError):
        raise Failure("the member's SubjectAccessReview is unreadable; check `server`") from None


def _groups(caller: Identity) -> list[str]:
    """With the group that an API server adds when it authenticates a certificate."""
    groups = list(caller.groups)
    if caller.user == "system:anonymous":
        return [*groups, "system:unauthenticated"]
    return groups if "system:unauthenticated" in groups else [*groups, "system:authenticated"]
