"""What a write in a version that the member serves sends to it, and what it does not."""

import json
from types import SimpleNamespace

import pytest

from gateway.config.schema import Cluster
from gateway.http.coroutines import IncomingResponse
from gateway.http.failures import Failure
from gateway.http.messages import Request, Response
from gateway.http.stream import CLOSED
from gateway.kube.codec.media_types import JSON, MERGE_PATCH, YAML
from gateway.kube.schema.history import presumed_schema
from gateway.kube.translate.bodies import PARSED_SIZE_FACTOR
from gateway.kube.translate.handler import Translator
from gateway.kube.translate.objects.samples import NAME
from gateway.kube.translate.policy import MAX_WARNINGS
from gateway.net.budget import Budget
from tests.unit.translate.current_objects import SIDECAR, deployment, hardened, new
from tests.unit.translate.manifests import CRD_V1, definition
from tests.unit.translate.old_member import old_view
from tests.unit.translate.test_translator import is_question_about_rights

PATH = "/apis/apps/v1/namespaces/default/deployments"
CRD_GROUP, CRDS = "/apis/apiextensions.k8s.io", "customresourcedefinitions"
SLOW_START = deployment({"startupProbe": {"tcpSocket": {"port": 80}}})


class Member:
    """An old member. It answers each write with `stores` of the body."""

    def __init__(self):
        self.requests = []  # other than look-ups and questions about rights
        self.asked = []
        self.stores = lambda body: body
        self.status = 201
        self.look_ups = {
            b"/version": (200, {"gitVersion": "v1.17.0"}),
            b"/openapi/v2": (200, {}),
            b"/apis/apps/v1": (200, {"resources": [{"name": "deployments"}]}),
        }
        self.by_kind = {("apps/v1", "Deployment"): old_view(deployment(), "startupProbe").member}

    def __call__(self, request, reply):
        if request.target in self.look_ups or is_question_about_rights(request):
            self.asked.append(request.target)
            status, body = self.look_ups.get(request.target, (415, {}))
            reply.start(Response(status, [], json.dumps(body).encode()))
        else:
            self.requests.append(request)
            reply.start(Response(self.status, [], self.stores(request.body)))
        return CLOSED

    @property
    def dry_runs(self):
        return [b"dryRun" in request.target for request in self.requests]


@pytest.fixture
def member(monkeypatch):
    async def download(head, body, account):
        return SimpleNamespace(by_kind=member.by_kind)

    member = Member()
    monkeypatch.setattr("gateway.kube.translate.member.catalog.download_schemas", download)
    return member


def checker(member, **translate):
    settings = {"name": "old", "server": "https://127.0.0.1:1", "translate": translate}
    return Translator(Cluster.model_validate(settings), member).handle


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
    request = write(b"" if method == "DELETE" else b"opaque", method, target)
    checker(member)(request, CLOSED)  # with no event loop, a task would raise
    assert member.requests == [request]


READ = {"metadata": {"name": "shop", "uid": "1"}}


@pytest.mark.parametrize(
    "request_",
    [
        write(deployment()),
        write(deployment() | READ, "PUT", f"{PATH}/shop?fieldValidation=Strict"),
        write(b"# a comment\nmetadata: {name: shop}\n", content_type=YAML),
        write({"spec": {"replicas": 2}}, "PATCH", f"{PATH}/shop", MERGE_PATCH),
    ],
)
async def test_a_write_with_nothing_to_adapt_goes_on_once_and_byte_for_byte(member, request_):
    response = await send(checker(member), request_)
    assert (member.requests, response.verdict, response.headers) == ([request_], "", [])
    assert member.asked == []


async def test_only_the_first_update_from_a_manifest_asks_for_the_release(member):
    """Before 1.16 it would drop the records of who owns which field."""
    handler, requests = checker(member), [write(deployment(), "PUT", f"{PATH}/shop") for _ in "ab"]
    for request in requests:
        await send(handler, request)
    assert (member.requests, member.asked) == (requests, [b"/version"])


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
        (deployment(os={"name": "linux"}), "advisory", "os"),
        (hardened(setHostnameAsFQDN=True), "lossy", "setHostnameAsFQDN"),
        (hardened(initContainers=[SIDECAR] * 2), "refused", "initContainers[].restartPolicy"),
    ],
)
async def test_the_answer_carries_the_verdict(member, obj, verdict, field):
    response = await send(checker(member, lossy="warn"), write(obj))
    assert (response.verdict, response.fields) == (verdict, (f"spec.template.spec.{field}",))
    assert response.object_name == "shop"


async def test_a_refused_object_never_reaches_the_member(member):
    await send(checker(member), write(deployment(hostUsers=False)))
    assert member.requests == []


async def test_every_field_is_named_however_many_there_are(member):
    names = [f"newer{number}x" for number in range(3 * MAX_WARNINGS)]
    obj = deployment(**dict.fromkeys(names, 1))
    response = await send(checker(member, lossy="warn"), write(obj))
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
    assert json.loads(member.requests[0].body)["metadata"]["name"] == NAME


async def test_a_field_that_is_dropped_in_one_namespace_is_asked_about_again_in_another(member):
    handler, member.stores = checker(member), lambda body: json.dumps(deployment()).encode()
    assert (await send(handler, write(SLOW_START))).status == 422
    member.stores = lambda body: body
    elsewhere = write(SLOW_START, target=PATH.replace("default", "other"))
    assert (await send(handler, elsewhere)).status == 201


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

    member.by_kind = {("v1", "PersistentVolumeClaim"): old_view(claim(), "dataSource").member}
    handler, path = checker(member, lossy="warn"), "/api/v1/namespaces/a/persistentvolumeclaims"
    clone = claim(dataSource={"kind": "PersistentVolumeClaim", "name": "a"})
    assert (await send(handler, write(clone, target=path))).status == 201

    member.stores = lambda body: json.dumps(claim()).encode()
    response = await send(handler, write(claim(dataSource=source | {"name": "a"}), target=path))
    assert response.status == 422
    assert f"feature gate {gate}DataSource" in response.body.decode()


async def test_the_default_of_a_gate_holds_where_a_webhook_takes_no_dry_run(member):
    member.status = 400
    assert (await send(checker(member), write(SLOW_START))).status == 422


@pytest.mark.parametrize("fault", ["lacks the kind", 403, 500])
async def test_without_openapi_only_a_write_that_might_lose_something_waits(member, fault):
    member.by_kind = {}
    if fault != "lacks the kind":
        member.look_ups[b"/openapi/v2"] = fault, {}
    with pytest.raises(Failure, match=r"/openapi/v2 did not tell .* try again") as raised:
        await send(checker(member), write(deployment(initContainers=[SIDECAR])))
    assert (raised.value.status, member.requests) == (503, [])
    assert (await send(checker(member), write(deployment(hostUsers=True)))).status == 201


@pytest.mark.parametrize("failing", [b"/version", b"/openapi/v2"])
async def test_a_current_member_takes_every_write_although_a_look_up_fails(member, failing):
    member.look_ups |= {b"/version": (200, {"gitVersion": "v1.34.0"}), failing: (500, {})}
    member.by_kind = {("apps/v1", "Deployment"): presumed_schema("apps/v1", "Deployment", 34)}
    request = write(hardened(initContainers=[SIDECAR], hostUsers=False))
    assert (await send(checker(member), request)).status == 201
    assert member.requests[-1] == request


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        (YAML, b"a: &a [1, 1]\nb: [*a, *a]"),
        (JSON, json.dumps(deployment({"args": ["a" * 70_000]})).encode()),
    ],
    ids=["aliases", "large"],
)
async def test_a_costly_body_is_not_decoded_for_a_caller_without_the_right(
    member, monkeypatch, content_type, body
):
    member.look_ups[PATH.encode()] = 403, {}
    monkeypatch.delattr("gateway.kube.translate.bodies.decode")
    assert (await send(checker(member), write(body, content_type=content_type))).status == 403


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        (b"caf\xe9", "caf\ufffd"),
        (rb"cut \ud83d", "cut \ufffd"),
        (rb"whole \ud83d\ude00 \\ud83d", "whole \U0001f600 \\ud83d"),
    ],
)
async def test_text_that_go_takes_is_taken(member, text, stored):
    body = json.dumps(hardened({"args": ["TEXT"]})).encode().replace(b"TEXT", text)
    await send(checker(member), write(body))
    pod = json.loads(member.requests[0].body)["spec"]["template"]["spec"]
    assert pod["containers"][0]["args"] == [stored]


async def test_a_patch_starts_over_after_a_conflict_unless_it_names_a_version(member):
    stored = deployment()
    stored["metadata"]["resourceVersion"] = "7"
    statuses = iter([200, 409, 200, 200, 200, 409])

    def answer(body):
        return json.dumps(stored).encode()

    def scripted(request, reply):
        if request.target not in member.look_ups:
            member.status, member.stores = next(statuses), answer
        return member(request, reply)

    handler = checker(scripted)
    patch = {"spec": hardened()["spec"]}
    for metadata, status in (({}, 200), ({"resourceVersion": "6"}, 409)):
        request = write(patch | {"metadata": metadata}, "PATCH", f"{PATH}/shop", MERGE_PATCH)
        assert (await send(handler, request)).status == status
    versions = [
        json.loads(each.body)["metadata"]["resourceVersion"] for each in member.requests[1::2]
    ]
    assert versions == ["7", "7", "6"]


@pytest.mark.parametrize(
    ("subresource", "patch", "warning"),
    [
        ("", b'{"spec":{"replicas":1,"replicas":2}}', "duplicate field"),
        ("/scale", b'{"spec":{"replicas":2,"typo":1}}', "unknown field"),
        ("", b'{"metadata":{"annotations":{"moved.skewgate.io/spec.a":"b"}}}', ""),
    ],
)
async def test_a_patch_that_needs_any_help_gets_the_stored_object(
    member, subresource, patch, warning
):
    stored = new("autoscaling/v1", "Scale", spec={}) if subresource else deployment()
    member.status, member.stores = 200, lambda body: json.dumps(stored).encode()
    request = write(patch, "PATCH", f"{PATH}/shop{subresource}", MERGE_PATCH)
    response = await send(checker(member), request)
    assert [each.method for each in member.requests] == [b"GET", b"PATCH"]
    assert response.status == 200
    assert warning in str(response.headers)


def old_crd_write(member, obj):
    """To a member that serves CRDs only in v1."""
    member.look_ups |= {
        f"{CRD_GROUP}/v1".encode(): (200, {"resources": [{"name": CRDS}]}),
        f"{CRD_GROUP}/v1beta1".encode(): (404, {}),
    }
    member.by_kind[CRD_V1, obj["kind"]] = old_view(definition("shop.example", CRD_V1)).member
    return write(obj, target=f"{CRD_GROUP}/v1beta1/{CRDS}")


async def test_a_crd_that_converting_can_multiply_is_not_decoded_without_the_right(
    member, monkeypatch
):
    request = old_crd_write(member, definition("shop.example"))
    member.look_ups[f"{CRD_GROUP}/v1/{CRDS}".encode()] = 403, {}
    monkeypatch.delattr("gateway.kube.translate.bodies.decode")
    assert (await send(checker(member, emulate="both"), request)).status == 403


async def test_a_crd_that_converting_has_multiplied_is_charged_at_its_new_size(member):
    schema = {"type": "object", "description": "a" * 10_000}
    versions = [{"name": f"v{n}"} for n in range(1, 101)]
    request = old_crd_write(member, definition("shop.example", schema=schema, versions=versions))
    request.account, charged = Budget(10**9).account("old"), []
    member.stores = lambda body: charged.append(request.account.used) or body
    assert (await send(checker(member, emulate="both"), request)).status == 201
    assert charged[0] >= 100 * 10_000 * PARSED_SIZE_FACTOR


async def test_a_field_that_the_version_lacks_may_have_any_type(member):
    obj = new("autoscaling/v2beta1", "HorizontalPodAutoscaler", spec={"behavior": []})
    member.look_ups[b"/apis/autoscaling/v2beta1"] = 200, {"resources": []}
    path = "/apis/autoscaling/v2beta1/namespaces/a/horizontalpodautoscalers"
    response = await send(checker(member, emulate="current"), write(obj, target=path))
    assert response.status == 201


@pytest.mark.parametrize("note", ["[]", "[[]]", "[{}]", "{", 1])
async def test_a_write_to_the_status_may_have_a_broken_note(member, note):
    obj = deployment() | {"metadata": {"uid": "1", "annotations": {"adapted.skewgate.io/a": note}}}
    assert (await send(checker(member), write(obj, "PUT", f"{PATH}/shop/status"))).status == 201


async def test_a_template_that_is_a_list_is_left_for_the_member_to_refuse(member):
    obj, member.status = hardened(), 400
    obj["spec"]["template"] = [obj["spec"]["template"]]
    assert (await send(checker(member), write(obj))).status == 400
    assert len(member.requests) == 1
