"""Decoding only parts of a list's items ends as decoding them whole does."""

from itertools import permutations

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.kube.schema import field_sets
from gateway.kube.translate.kinds import KINDS
from gateway.kube.translate.objects import undo
from gateway.kube.translate.objects.list_items import ListItems
from gateway.kube.translate.objects.view import View
from tests.unit.translate.converting import read, store
from tests.unit.translate.manifests import INGRESS_V1, INGRESS_V1BETA1, KIND, ingress
from tests.unit.translate.schemas import INGRESS_1_16
from tests.unit.translate.strategies import objects

INGRESS = View(KIND["Ingress"], INGRESS_V1, INGRESS_V1BETA1)
VIEWS = [View(kind, *versions) for kind in KINDS for versions in permutations(kind.api_versions, 2)]


def as_listed(view, obj):
    """With all that names a version, and with look-alikes that must stay as they are."""
    link = f"/apis/{view.served}/things/a"
    owned = field_sets.as_fields(
        field_sets.owned_by_applying(field_sets.nodes_of(obj, view.served_schema))
    )
    metadata = {
        "selfLink": link,
        "annotations": {"selfLink": link, "apiVersion": view.served},
        "ownerReferences": [{"apiVersion": view.served, "kind": view.kind.name}],
        "managedFields": [
            {"manager": "a", "apiVersion": view.served, "fieldsV1": owned},
            {"manager": "b", "apiVersion": "other/v1", "fieldsV1": owned},
            {"manager": "c", "apiVersion": view.served},
        ],
    }
    return obj | {"metadata": obj["metadata"] | metadata}


def takes_the_short_way(view, items):
    array = orjson.dumps(items).decode()
    if converted := ListItems(view).converted(array):
        assert orjson.loads(converted) == read(view, {"items": orjson.loads(array)})["items"]
    return bool(converted)


def test_any_item_ends_the_same_either_way():
    shortened = set()

    @settings(derandomize=True, database=None, deadline=None, max_examples=250)
    @given(st.just(INGRESS) | st.sampled_from(VIEWS), st.data())
    def check(view, data):
        item = as_listed(view, data.draw(objects(view.kind.name, view.served)))
        if takes_the_short_way(view, [item, item]):
            shortened.add(view.kind.name)

    check()
    assert "Ingress" in shortened
    assert len(shortened) > 3


@pytest.mark.parametrize("port", [80, "http"])
@pytest.mark.parametrize("path_type", [{}, {"pathType": "Exact"}])
def test_an_ingress_with_services_takes_the_short_way(port, path_type):
    backend = {"serviceName": "cart", "servicePort": port}
    rules = [{"http": {"paths": [{"backend": backend, **path_type}]}}]
    item = {"metadata": {}, "spec": {"backend": backend, "rules": rules}}
    assert takes_the_short_way(INGRESS, [as_listed(INGRESS, item)])


@pytest.mark.parametrize(
    "item",
    [
        {"metadata": {"clusterName": "unknown to current Kubernetes"}, "spec": {}},
        {"metadata": {}, "spec": {"backend": {"resource": {"name": "a"}, "servicePort": 0}}},
        {"metadata": {}, "spec": {}, "more": 1},
        {"metadata": None, "spec": {}},
        {"metadata": {}},
        store(INGRESS, ingress(), INGRESS_1_16)[0],
        None,
    ],
)
def test_an_unusual_item_is_left_to_be_decoded_whole(item):
    assert not takes_the_short_way(INGRESS, [item])


def test_the_domain_is_in_every_undo_record():
    assert all(prefix.endswith(undo.DOMAIN) for prefix in undo.PREFIXES)
