from hypothesis import event, example, given, settings
from hypothesis import strategies as st

from gateway.http.failures import Failure
from gateway.http.messages import Request
from tests.unit.proxy.targets import FRONT, ROUTES, WAYS_IN, readings, tails

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=500)


@seeded
@given(st.sampled_from(WAYS_IN), tails)
@example(WAYS_IN[0], b"/../ab")
@example(WAYS_IN[3], b"/%252e%252e%5cab")
def test_no_target_leaves_its_cluster_or_base_path(way_in, tail):
    start, server_name, site = way_in
    try:
        cluster, _, rest = ROUTES.find(start + b"/" + tail, server_name, site)
    except Failure as failure:
        event(f"refused with {failure.status}")
        return
    assert cluster.name == "a"
    assert rest == b"/" + tail.lstrip(b"/")
    for path in readings(b"/k8s/a" + rest):
        assert f"{path}/".startswith("/k8s/a/")


@seeded
@given(st.sampled_from(WAYS_IN), st.from_regex(rb"\A[a-z]+(\.\.?[a-z]+)?\Z"), tails)
def test_dots_inside_a_name_or_a_query_pass(way_in, name, query):
    start, server_name, site = way_in
    target = b"/api/%s?%s" % (name, query)
    assert ROUTES.find(start + target, server_name, site)[2] == target


def test_a_remembered_route_depends_on_the_method_the_name_and_the_site():
    def route(method, server_name, site=None, target=b"/api/v1/pods"):
        cluster, _, info = ROUTES.route(Request(method, target, []), server_name, site)
        return cluster.name, info.verb, info.target

    for _ in range(2):
        assert route(b"GET", "a.example") == ("a", "list", b"/api/v1/pods")
        assert route(b"POST", "a.example") == ("a", "create", b"/api/v1/pods")
        assert route(b"GET", "ab.example") == ("ab", "list", b"/api/v1/pods")
        assert route(b"GET", "ab.example", FRONT, b"/k8s/a/x") == ("a", "get", b"/x")
        assert route(b"GET", "ab.example", None, b"/k8s/a/x") == ("ab", "get", b"/k8s/a/x")
