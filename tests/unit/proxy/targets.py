"""Routes to two clusters, and request targets that try to leave them."""

import posixpath
import re
from types import SimpleNamespace
from urllib.parse import unquote

from hypothesis import strategies as st

from gateway.config.schema import Cluster
from gateway.proxy.routes import Routes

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
