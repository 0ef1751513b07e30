"""Members that preflight must not write to."""

import json

import pytest

from tests.lab.gateway import skewgate


@pytest.mark.parametrize(
    ("version", "error"),
    [(b'{"gitVersion": "v1.9.8"}', "v1.9.8 has no dry runs"), (b"{}", "not that of Kubernetes")],
)
def test_nothing_is_sent_to_a_server_that_might_store_a_dry_run(
    new_member, tmp_path, version, error
):
    answer = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(version), version)
    member = new_member(answer=answer)
    cluster = member.cluster(translate={"emulate": "current", "reportVersion": "v1.34.0"})
    (tmp_path / "c.json").write_text(json.dumps({"clusters": [cluster]}, default=str))
    pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\n"
    done = skewgate("preflight", "--config", tmp_path / "c.json", "-f", "-", input=pod)
    assert (done.returncode, error in done.stdout) == (1, True)
    assert [each.target for each in member.requests] == ["/version"]
