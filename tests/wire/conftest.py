import pytest
import structlog.testing

from tests.http1_states import only_listed_transitions  # noqa: F401
from tests.lab.pki import Authority
from tests.wire.peers import TIMEOUT, Member
from tests.wire.stand import Stand


@pytest.fixture(scope="session")
def member_ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("member-ca"), "member-ca")


@pytest.fixture
def logged():
    """The entries that an in-process gateway logs."""
    with structlog.testing.capture_logs() as entries:
        yield entries


@pytest.fixture
def engine():
    """The listeners' TLS engine. A module runs on both with `pytestmark = BOTH_ENGINES`."""
    return "openssl"


@pytest.fixture
def patient(monkeypatch):
    """Lengthens the gateway's fixed waits, which a busy machine could outlast."""
    monkeypatch.setattr("gateway.members.dial.DIAGNOSIS_WAIT_SECONDS", TIMEOUT)
    monkeypatch.setattr("gateway.members.waiting.STARVED_SECONDS", TIMEOUT)
    # A health check would reach a scripted member in place of the request that a test awaits.
    monkeypatch.setattr("gateway.members.monitor.RECHECK_SECONDS", TIMEOUT)


@pytest.fixture
def new_stand(tmp_path_factory, logged, engine, patient):
    """new_stand(*clusters, **config). Fails the test if an exception escapes in the gateway."""
    stands = []

    def new(*clusters, **config):
        config = {"clusters": clusters, "shutdown": {"grace": "1s"}, **config}
        stands.append(Stand(tmp_path_factory.mktemp("stand"), config, engine))
        return stands[-1]

    yield new
    for stand in stands:
        stand.stop()
        assert stand.errors == []
    assert not [entry for entry in logged if entry.get("exc_info")]


@pytest.fixture
def own():
    """own(server) stops it when the test ends."""
    servers = []
    yield lambda server: servers.append(server) or server
    for server in servers:
        server.stop()


@pytest.fixture
def new_member(member_ca, own):
    return lambda authority=member_ca, **options: own(Member(authority, **options))


@pytest.fixture
def member(new_member):
    return new_member()


@pytest.fixture
def stand(new_stand, member):
    """A gateway with `member` as cluster "m"."""
    return new_stand(member.cluster())
