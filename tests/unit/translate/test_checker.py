"""What the check of fields sends to a member, and what it does not."""

import json
from types import SimpleNamespace

import pytest

from gateway.config.translate import Translate
from gateway.http.coroutines import IncomingResponse
from gateway.http.failures import Failure
from gateway.http.messages import Request, Response
from gateway.http.stream import CLOSED
from gateway.kube.api.versions import parse_release
from gateway.kube.codec.media_types import APPLY_PATCH, JSON, MERGE_PATCH, YAML
from gateway.kube.translate.checks.checker import FieldChecker
from gateway.kube.translate.feature_gates import FeatureGates
from gateway.kube.translate.verdicts import MAX_WARNINGS, Policy
from tests.unit.translate.current_objects import SIDECAR, deployment, hardened, new
from tests.unit.translate.old_member import old_target

PATH = "/apis/apps/v1/namespaces/default/deployments"
SLOW_START = deployment({"startupProbe": {"tcpSocket": {"port": 80}}})


class Member:
    """An old member and its catalog. It answers each write with `stores` of the body."""

    def __init__(self):
        self.requests = []
        self.stores = lambda body: body
        self.status = 201
        self.by_kind = {
            ("apps/v1", "Deployment"): old_target(deployment(), keeps="startupProbe").member
        }

    def __call__(self, request, reply):
        self.requests.append(request)
        reply.start(Response(self.status, [], self.stores(request.body)))
        return CLOSED

    async def schemas(self, caller):
        return SimpleNamespace(by_kind=self.by_kind, dry_run=True)

    async def release(self, caller):
        return parse_release("v1.17.0")

    async def resources(self, caller, api_versions):
        return {"apps/v1": [{"name": "deployments"}]}

    async def admit(self, caller, api_version): ...
    def expire(self): ...

    @property
    def dry_runs(self):
        return [b"dryRun" in request.target for request in self.requests]


@pytest.fixture
def member():
    return Member()


def checker(member, **settings):
    policy = Policy("old", Translate(emulate="current", **settings))
    return FieldChecker(member, member, policy, FeatureGates(member)).handle


def write(body, method="POST", target=PATH, content_type=JSON):
    data = body if isinstance(body, bytes) else json.dumps(body, indent=1).encode()
    headers = [(b"content-type", content_type.encode()), (b"Authorization", b"Bearer secret")]
    return Request(method.encode(), target.encode(), headers, data)


class Answer(IncomingResponse):
    def start(self, response):
        self.response = response
        super().start(response)


async def send(handler, request):
    """The response as the handler gave it, with its verdict."""
    reply = Answer()
    handler(request, reply)
    await reply.head()
    return reply.response


@pytest.mark.parametrize(
    ("method", "target"),
    [
        ("GET", PATH),
        ("GET", f"{PATH}?watch=1"),
        ("DELETE", f"{PATH}/shop"),
        ("POST", "/apis/shop.example/v1/deployments"),
        ("POST", "/api/v1/namespaces/default/pods/shop/exec"),
        ("PUT", "/api/v1/namespaces/default/services/shop/proxy/cart"),
    ],
)
def test_other_requests_pass_in_one_call(member, method, target):
    request = write(b"opaque", method, target)
    checker(member)(request, CLOSED)  # with no event loop, a task would raise
    assert member.requests == [request]


@pytest.mark.parametrize(
    "request_",
    [
        write(deployment()),
        write(deployment(), "PUT", f"{PATH}/shop?fieldValidation=Strict"),
        write(b"# a comment\nmetadata: {name: shop}\n", content_type=YAML),
        write({"spec": {"replicas": 2}}, "PATCH", f"{PATH}/shop", MERGE_PATCH),
    ],
)
async def test_a_write_with_nothing_to_adapt_goes_on_once_and_byte_for_byte(member, request_):
    response = await send(checker(member), request_)
    assert (member.requests, response.verdict, response.headers) == ([request_], "", [])


async def test_a_body_that_comes_in_pieces_is_checked(member):
    request, reply = write(deployment(hostUsers=False)), IncomingResponse()
    body, request.body, request.complete = request.body, b"", False
    request.headers.append((b"Content-Length", b"%d" % len(body)))
    stream = checker(member)(request, reply)
    stream.write(body[:50])
    stream.finish(body[50:])
    assert (await reply.head()).status == 422


@pytest.mark.parametrize(
    ("obj", "verdict", "field"),
    [
        (hardened(), "adapted", "securityContext.seccompProfile"),
        (hardened(os={"name": "linux"}), "lossy", "os"),
        (hardened(initContainers=[SIDECAR] * 2), "refused", "initContainers[].restartPolicy"),
    ],
)
async def test_the_answer_carries_the_verdict(member, obj, verdict, field):
    response = await send(checker(member, lossy="warn"), write(obj))
    assert (response.verdict, response.fields) == (verdict, (f"spec.template.spec.{field}",))
    assert response.object_name == "shop"


async def test_a_refused_object_never_reaches_the_member(member):
    await send(checker(member), write(deployment(hostUsers=False)))
    assert [request.body for request in member.requests] == [b"{"]
    assert member.dry_runs == [True]


async def test_every_field_is_named_however_many_there_are(member):
    names = [f"newer{number}x" for number in range(3 * MAX_WARNINGS)]
    obj = deployment(**dict.fromkeys(names, 1))
    response = await send(checker(member, lossy="warn"), write(obj))
    assert len(response.headers) <= MAX_WARNINGS + 2
    assert [name for name in names if name not in str(response.headers)] == []


async def test_an_object_that_needs_too_many_stand_ins_is_refused(member):
    container = {"securityContext": {"seccompProfile": {"type": "Unconfined"}}}
    obj = deployment(initContainers=[{"name": f"c{n}", **container} for n in range(501)])
    with pytest.raises(Failure, match="more than 500 fields that need adapting"):
        await send(checker(member), write(obj))


@pytest.mark.parametrize(
    ("pod", "path"),
    [({"hostname1": "a"}, "hostname1"), ({"os": {"name": "linux", "nmae": "a"}}, "os.nmae")],
)
async def test_strict_finds_a_typing_error_also_inside_a_field_that_is_dropped(member, pod, path):
    request = write(deployment(**pod), target=f"{PATH}?fieldValidation=Strict")
    response = await send(checker(member, lossy="warn"), request)
    message = json.loads(response.body)["message"]
    assert message.endswith(f'strict decoding error: unknown field "spec.template.spec.{path}"')


@pytest.mark.parametrize("is_on", [True, False])
async def test_one_dry_run_tells_about_a_gate(member, is_on):
    member.stores = lambda body: body if is_on else json.dumps(deployment()).encode()
    handler = checker(member, lossy="warn")
    verdicts = [(await send(handler, write(SLOW_START))).verdict for _ in range(2)]
    assert member.dry_runs == [True, False, False]
    assert verdicts == ["" if is_on else "lossy"] * 2


@pytest.mark.parametrize(
    ("source", "gate"),
    [
        ({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot"}, "VolumeSnapshot"),
        ({"apiGroup": "backup.example", "kind": "Backup"}, "AnyVolume"),
    ],
)
async def test_a_member_that_clones_claims_may_still_drop_another_source(member, source, gate):
    def claim(**spec):
        return new("v1", "PersistentVolumeClaim", spec=spec)

    member.by_kind = {("v1", "PersistentVolumeClaim"): old_target(claim(), "dataSource").member}
    handler, path = checker(member, lossy="warn"), "/api/v1/namespaces/a/persistentvolumeclaims"
    clone = claim(dataSource={"kind": "PersistentVolumeClaim", "name": "a"})
    assert (await send(handler, write(clone, target=path))).status == 201

    member.stores = lambda body: json.dumps(claim()).encode()
    response = await send(handler, write(claim(dataSource=source | {"name": "a"}), target=path))
    assert response.status == 422
    assert f"feature gate {gate}DataSource" in response.body.decode()


@pytest.mark.parametrize(
    ("field", "stored", "is_forced"),
    [
        (".spec.replicas", {"spec": {"replicas": 0}}, False),
        (".metadata.labels.a", {"metadata": {"labels": {"a": ""}}}, False),
        (".metadata.labels.a.b/c", {"metadata": {"labels": {"a.b/c": "d"}}}, False),
        (".spec.selector", {"spec": {"selector": None, "select": 1}}, True),
    ],
)
async def test_an_apply_is_never_forced_over_a_stored_value(member, field, stored, is_forced):
    cause = {"field": field, "message": 'conflict with "before-first-apply" using apps/v1'}

    def scripted(request, reply):
        conflicts = request.method == b"PATCH" and b"force=true" not in request.target
        body = json.dumps({"details": {"causes": [cause]}} if conflicts else stored).encode()
        reply.start(Response(409 if conflicts else 200, [(b"content-type", JSON.encode())], body))
        return CLOSED

    policy = Policy("old", Translate(emulate="current"))
    handler = FieldChecker(scripted, member, policy, FeatureGates(member)).handle
    request = write(deployment(), "PATCH", f"{PATH}/shop?fieldManager=m", APPLY_PATCH)
    assert (await send(handler, request)).status == (200 if is_forced else 409)


async def test_the_default_of_a_gate_holds_where_a_webhook_takes_no_dry_run(member):
    member.status = 400
    assert (await send(checker(member), write(SLOW_START))).status == 422


async def test_a_kind_that_is_missing_from_openapi_is_not_let_through(member):
    member.by_kind = {}
    with pytest.raises(Failure, match="OpenAPI lacks apps/v1 Deployment"):
        await send(checker(member), write(deployment()))
    assert member.requests == []


async def test_a_patch_starts_over_after_a_conflict_unless_it_names_a_version(member):
    stored = deployment()
    stored["metadata"]["resourceVersion"] = "7"
    statuses = iter([200, 409, 200, 200, 200, 409])

    def answer(body):
        return json.dumps(stored).encode()

    def scripted(request, reply):
        member.status, member.stores = next(statuses), answer
        return member(request, reply)

    policy = Policy("old", Translate(emulate="current"))
    handler = FieldChecker(scripted, member, policy, FeatureGates(member)).handle
    patch = {"spec": hardened()["spec"]}
    for metadata, status in (({}, 200), ({"resourceVersion": "6"}, 409)):
        request = write(patch | {"metadata": metadata}, "PATCH", f"{PATH}/shop", MERGE_PATCH)
        assert (await send(handler, request)).status == status
    versions = [
        json.loads(each.body)["metadata"]["resourceVersion"] for each in member.requests[1::2]
    ]
    assert versions == ["7", "7", "6"]
