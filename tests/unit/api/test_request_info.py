import pytest

from gateway.kube.api.request_info import classify


@pytest.mark.parametrize(
    ("line", "verb", "resource", "long_lived"),
    [
        ("GET /api/v1/pods", "list", "pods", False),
        ("GET /api/v1/pods?watch", "watch", "pods", True),
        ("GET /api/v1/pods?w%61tch=yes", "watch", "pods", True),
        ("GET /api/v1/pods?watch=FALSE&watch=1", "list", "pods", False),
        ("GET /api/v1/pods?labelSelector=watch=1", "list", "pods", False),
        ("GET /api/v1/namespaces/n/pods/p?watch=1", "get", "pods", False),
        ("GET /apis/apps/v1/watch/namespaces/n/deployments/d", "watch", "deployments", True),
        ("GET /api/v1/namespaces/watch/pods/log", "get", "pods", False),
        ("GET /api/v1/namespaces/n/pods/p/log", "get", "pods", True),
        ("POST /api/v1/namespaces/n/pods/p/exec?command=sh", "create", "pods", True),
        ("GET /api/v1/nodes/n/proxy/logs/", "get", "nodes", True),
        ("PUT /api/v1/namespaces/n/finalize", "update", "namespaces", False),
        ("DELETE /api/v1/namespaces/n/pods", "deletecollection", "pods", False),
        ("GET /apis/apps/v1", "get", "", False),
        ("PROPFIND /", "other", "", False),
    ],
)
def test_requests_are_read_as_an_api_server_reads_them(line, verb, resource, long_lived):
    info = classify(*line.encode().split())
    assert (info.verb, info.resource, info.long_lived) == (verb, resource, long_lived)
