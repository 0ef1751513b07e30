import posixpath
import re
from types import SimpleNamespace
from urllib.parse import unquote

from hypothesis import event, example, given, settings
from hypothesis import strategies as st

from gateway.config.schema import Cluster
from gateway.http.stream import Failure
from gateway.proxy.routes import Routes

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=500)
FRONT = ("front.example", 443)


def _cluster(name):
    server = f"https://{FRONT[0]}/k8s/{name}"
    entry = Cluster.model_validate({"name": name, "server": server, "hosts": [f"{name}.example"]})
    return SimpleNamespace(name=name, plan=SimpleNamespace(settings=entry))


ROUTES = Routes({name: _cluster(name) for name in ("a", "ab")}, {})
WAYS_IN = [  # to cluster "a": the target's start, SNI, and the site that the caller dialled
    (b"/clusters/a", "", None),
    (b"https://elsewhere/clusters/a", "ab.example", None),
    (b"", "a.example", None),
    (b"/k8s/a", "", FRONT),
]
SEPARATORS = [b"/", b"//", b"\\", b"%2f", b"%2F", b"%5c", b"%252f", b"?", b"#", b";", b""]
SEGMENTS = [b"..", b".", b"%2e%2e", b".%2E", b"%252e%252e", b"..;x", b"...", b"ab", b"api", b"%"]
steps = st.tuples(st.sampled_from(SEPARATORS), st.sampled_from(SEGMENTS)).map(b"".join)
tails = st.lists(steps, max_size=5).map(b"".join)


def readings(target):
    """The paths that fronts of various leniency would take a target for."""
    path = target.decode("latin-1").partition("?")[0]
    for decoded in (path, unquote(path), unquote(unquote(path))):
        for cut in (decoded, re.split("[?#]", decoded)[0]):
            for slashed in (cut, cut.replace("\\", "/")):
                yield posixpath.normpath(slashed)
                yield posixpath.normpath(re.sub(";[^/]*", "", slashed))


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
