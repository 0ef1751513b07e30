"""Answering the questions of rules. Each is asked as the caller, and stores nothing."""

import time
from collections.abc import Awaitable, Callable, Hashable
from datetime import UTC, datetime
from functools import partial

from gateway.http.messages import Request, Response
from gateway.http.stream import Handler
from gateway.kube.api.paging import listed
from gateway.kube.api.paths import collection_path
from gateway.kube.api.subrequests import (
    Refusal,
    accepted,
    as_dry_run,
    ask,
    causes_in,
    get,
    object_in,
    send,
    succeeded,
)
from gateway.kube.codec.documents import Object, child, elements, load
from gateway.kube.translate.kinds.model import Kind
from gateway.kube.translate.member.catalog import DRY_RUNS_FROM, Catalog
from gateway.kube.translate.member.feature_gates import FeatureGates
from gateway.kube.translate.objects.review import GateQuestion
from gateway.kube.translate.objects.samples import NAME
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules import in_cluster, questions
from gateway.kube.translate.rules.questions import InstalledGateway, NodeKeys
from gateway.tls.certificates import timestamp

NODES_REMEMBERED_SECONDS = 10

_ABOUT_A_VALUE = ("FieldValueInvalid", "FieldValueNotSupported")


class Inquirer:
    def __init__(self, member: Handler, catalog: Catalog) -> None:
        self._member, self._catalog = member, catalog
        self._gates = FeatureGates(member)
        self._nodes: dict[frozenset[str], tuple[float, frozenset[NodeKeys]]] = {}

    async def answer(
        self,
        question: Hashable,
        view: View,
        caller: Request,
        try_own_write: Callable[[], Awaitable[Response]],
    ) -> object:
        match question:
            case GateQuestion(kind=Kind() as made):
                version = made.api_versions[0]
                other = self._catalog.as_known(View(made, version, version, facts=view.facts))
                return await self._gates.keeps(question, other, caller, no_trial)
            case GateQuestion():
                return await self._gates.keeps(question, view, caller, try_own_write)
            case questions.Serves(version, resource):
                entries = (await self._catalog.resources(caller, [version]))[version]
                return any(entry.get("name") == resource for entry in entries)
            case questions.Nodes(keys):
                return await self._node_keys(keys, caller)
            case questions.HasConfigMap(name):
                path = f"{collection_path('v1', 'configmaps', view.facts.namespace)}/{name}"
                return succeeded(await get(self._member, caller, path.encode()))
            case questions.GatewayInMember():
                return await self._installed_gateway(caller)
            case questions.RefusedValues(spec):
                causes = causes_in(await try_pod(self._member, view, caller, load(spec)))
                refused = (each for each in causes if each.get("reason") in _ABOUT_A_VALUE)
                return [f"{each.get('field')}: {each.get('message')}" for each in refused]
        raise TypeError(question)

    async def _installed_gateway(self, caller: Request) -> InstalledGateway | None:
        """Every user may get its Service once it is there. Any other error proves nothing."""
        response = await get(self._member, caller, in_cluster.SERVICE_PATH.encode())
        if response.status in (403, 404):
            return None
        return installed_gateway(object_in(accepted(response)))

    async def _node_keys(self, keys: frozenset[str], caller: Request) -> frozenset[NodeKeys]:
        """For a caller who may not list nodes, what another has last seen, however long ago."""
        expires, nodes = self._nodes.get(keys, (0, frozenset()))
        if time.monotonic() >= expires:
            look_up = self._catalog.lookups.shared("nodes", partial(self._list_nodes, keys))
            try:
                nodes = await look_up.result(caller)
            except Refusal:
                return nodes
            self._nodes[keys] = time.monotonic() + NODES_REMEMBERED_SECONDS * bool(nodes), nodes
        return nodes

    async def _list_nodes(self, keys: frozenset[str], caller: Request) -> frozenset[NodeKeys]:
        nodes = set()
        async for node in listed(partial(ask, self._member), caller, "/api/v1/nodes"):
            labels = child(node, "metadata", "labels").items()
            taints = {str(taint.get("key")) for taint in elements(child(node, "spec"), "taints")}
            nodes.add(
                NodeKeys(frozenset((k, str(v)) for k, v in labels if k in keys), keys & taints)
            )
        return frozenset(nodes)


async def no_trial() -> Response:
    """Where there is no write to try. If nothing else tells, the release's default counts."""
    return Response(403, [])


def installed_gateway(service: Object) -> InstalledGateway | None:
    """None unless the gateway has a certificate for the address that its Service has now."""
    marks = child(service, "metadata", "annotations")
    address = child(service, "spec").get("clusterIP")
    if not address or marks.get(in_cluster.CERTIFIED_ADDRESS) != address:
        return None
    is_due = str(marks.get(in_cluster.RENEW_FROM, "")) <= timestamp(datetime.now(UTC))
    return InstalledGateway(address, str(marks.get(in_cluster.EXPIRES, "")) if is_due else "")


async def try_pod(member: Handler, view: View, caller: Request, spec: Object) -> Response:
    """A dry run. A member that would store it is not asked."""
    if view.facts.minor < DRY_RUNS_FROM:
        return Response(400, [])
    path = collection_path("v1", "pods", view.facts.namespace)
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": NAME}, "spec": spec}
    return await send(member, caller, b"POST", as_dry_run(path.encode()), pod)
