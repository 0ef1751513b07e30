from hypothesis import event, example, given, settings
from hypothesis import strategies as st

from gateway.http.failures import Failure
from tests.unit.proxy.targets import ROUTES, WAYS_IN, readings, tails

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
