"""The client of karmada-apiserver, against a control plane that is busy."""

import asyncio
import json

import pytest

from gateway.config.files import Files
from gateway.config.karmada import Karmada
from gateway.config.problems import ConfigError
from gateway.karmada.client import api as client
from gateway.karmada.client.answers import ApiError
from tests.lab.kubeconfigs import kubeconfig_of


def answer(status, retry_after=None):
    body = json.dumps({"message": "busy"})
    header = "" if retry_after is None else f"Retry-After: {retry_after}\r\n"
    return f"HTTP/1.1 {status} X\r\n{header}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def api_for(folder, cluster):
    path = folder / "kubeconfig"
    path.write_text(json.dumps(kubeconfig_of({"karmada": (cluster, {"token": "t"})}), default=str))
    return client.Api(Karmada.model_validate({"kubeconfig": str(path)}), Files())


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the client would have waited."""
    asked, sleep = [], asyncio.sleep

    async def note(seconds):
        asked.extend([seconds] if seconds else [])
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", note)
    return asked


@pytest.fixture
def control_plane(new_member, tmp_path):
    def answering(*answers):
        remaining = iter(answers)
        server = new_member(answer=lambda _: next(remaining))
        cluster = {"server": server.url, "certificate-authority": server.ca_file}
        return server, api_for(tmp_path, cluster)

    return answering


@pytest.mark.parametrize("method", ["GET", "POST", "PATCH"])
async def test_a_request_is_sent_again_when_the_server_says_when(control_plane, waits, method):
    server, api = control_plane(answer(429, 2), answer(503, 1), answer(429, 86400), answer(200))
    async with api:
        assert await api.request(method, "/x", None if method == "GET" else {"a": 1})
    assert waits == [2, 1, client.MAX_RETRY_SECONDS]
    assert len(server.requests) == 4
    assert len({request.body for request in server.requests}) == 1


async def test_so_is_a_watch(control_plane, waits):
    _, api = control_plane(answer(429, 3), answer(200))
    async with api:
        assert [event async for event in api.watch("/x", {}, 5)] == [{"message": "busy"}]
    assert waits == [3]


@pytest.mark.parametrize(
    ("status", "retry_after", "requests"),
    [(429, 1, 11), (429, None, 1), (429, "soon", 1), (429, "9" * 5000, 1), (403, 1, 1)],
    ids=["always busy", "no header", "no number", "too many digits", "forbidden"],
)
async def test_it_gives_up_as_client_go_does(control_plane, waits, status, retry_after, requests):
    server, api = control_plane(*[answer(status, retry_after)] * 20)
    async with api:
        with pytest.raises(ApiError, match=f"Karmada answered {status}: busy"):
            await api.request("GET", "/x")
    assert len(server.requests) == requests


@pytest.mark.parametrize("ca", ["certificate-authority", "certificate-authority-data"])
async def test_a_ca_beside_insecure_is_refused_and_no_token_is_sent(member, tmp_path, ca):
    value = member.ca_file.read_text() if ca.endswith("data") else member.ca_file
    cluster = {"server": member.url, ca: value, "insecure-skip-tls-verify": True}
    async with api_for(tmp_path, cluster) as api:
        with pytest.raises(ConfigError, match="a CA is given too"):
            await api.request("GET", "/x")
    assert member.names == []
