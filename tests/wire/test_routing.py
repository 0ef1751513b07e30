import pytest

from tests.wire.peers import OK


@pytest.fixture
def member(new_member):
    return new_member(answer=OK)


@pytest.mark.parametrize(
    ("base", "sent", "arrives"),
    [
        ("", "/clusters/m/api/x", "/api/x"),
        ("/", "/clusters/m//api/x", "/api/x"),
        ("/k8s/c-1/", "/clusters/m//api//x/", "/k8s/c-1/api//x/"),
        ("", "/clusters/m", "/"),
        ("", "/clusters/m?a=1", "/?a=1"),
        ("", "/clusters/%6d/a%2Fb?x=../%zz+y&x=2", "/a%2Fb?x=../%zz+y&x=2"),
        ("", "/clusters/m/pods/a..b", "/pods/a..b"),
        ("", "https://elsewhere/clusters/m/x", "/x"),
    ],
)
def test_the_target_arrives_as_sent_with_one_slash_at_the_join(
    new_stand, member, base, sent, arrives
):
    assert new_stand(member.cluster(server=member.url + base)).ask(sent).status == 200
    assert member.requests[0].target == arrives


@pytest.mark.parametrize(
    "path", ["..", "../other", "a/%2e%2E/b", "a%2f..%2fb", "%252e%252e/", "..;/"]
)
def test_no_target_climbs_out_of_the_base_path(new_stand, member, path):
    stand = new_stand(member.cluster(server=member.url + "/base"))
    assert stand.ask(f"/clusters/m/{path}").status == 400
    assert member.requests == []


@pytest.mark.parametrize("target", ["/clusters/nope/api", "/clusters/", "/api", "/clusters/mm/"])
def test_an_unknown_cluster_is_a_503_and_never_a_404(stand, target):
    answer = stand.ask(target)
    assert answer.status == 503
    assert "cluster" in answer.complaint


def test_a_listener_with_a_cluster_leads_to_that_alone(new_stand, new_member, member):
    other = new_member(answer=OK)
    clusters = member.cluster(), other.cluster("o", hosts=["localhost"])
    stand = new_stand(*clusters, listeners=[{"cluster": "m"}])
    assert stand.ask("/api").status == stand.ask("/clusters/o/x", name="localhost").status == 200
    assert [each.target for each in member.requests] == ["/api", "/clusters/o/x"]
    assert other.requests == []


def test_sni_names_a_cluster_and_host_does_not(new_stand, new_member, member):
    other = new_member(answer=OK)
    stand = new_stand(member.cluster(hosts=["M.gw.example"]), other.cluster("o", hosts=["front"]))
    assert stand.ask("/x", name="m.gw.example").status == 200
    assert (len(member.requests), len(other.requests)) == (1, 0)
    assert stand.ask("/x", name="localhost").status == 503


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("https://127.0.0.1:PORT/base/a?b=c", "/clusters/m/a?b=c"),
        ("/base/openapi/v3/x?hash=1", "/clusters/m/openapi/v3/x?hash=1"),
        ("/basement", "/basement"),
        ("relative/path", "relative/path"),
        ("https://login.example/base/a", "https://login.example/base/a"),
    ],
)
def test_only_a_location_at_the_member_is_rewritten(new_stand, member, location, expected):
    location = location.replace("PORT", str(member.port))
    member.answer = (
        f"HTTP/1.1 302 Found\r\nLocation: {location}\r\nContent-Length: 0\r\n\r\n".encode()
    )
    stand = new_stand(member.cluster(server=member.url + "/base"))
    assert stand.ask().get("Location") == expected


def test_a_reload_moves_a_host_and_follows_a_cluster_that_was_replaced(new_stand, new_member):
    a, b = (new_member(answer=OK.replace(b"ok", name)) for name in (b"aa", b"bb"))
    stand = new_stand(a.cluster("a", hosts=["localhost"]), b.cluster("b"))
    stand.reload(
        clusters=[a.cluster("a", hosts=["localhost"], pool={"maxIdle": 1}), b.cluster("b")]
    )
    assert [stand.ask("/x", name="localhost").body for _ in range(2)] == [b"aa"] * 2
    assert len(a.wires) == 1  # the replaced cluster's pool keeps no connections
    stand.reload(clusters=[a.cluster("a"), b.cluster("b", hosts=["localhost"])])
    assert stand.ask("/x", name="localhost").body == b"bb"
