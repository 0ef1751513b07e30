"""The status page in a real browser."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess

import pytest

from tests.lab.gateway import eventually
from tests.wire.status import VERSION, status

SUBJECT = "<img src=x onerror=document.title='owned'>"
NAME = "</td><script>document.title='owned'</script>"


class Browser:
    """One tab of Chromium, driven by the DevTools protocol on descriptors 3 and 4."""

    def __init__(self, program, folder):
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]
        flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        flags += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        flags += ["--remote-debugging-pipe", f"--user-data-dir={folder}", "--window-size=1360,900"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(90)
        with theirs:
            command = ["sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "sh", program, *flags]
            self._process = subprocess.Popen(command, stdin=theirs, start_new_session=True)
        self._ids, self._received, self._session = itertools.count(1), b"", {}
        self.events = []

    def open(self, url):
        if not self._session:
            tab = self.call("Target.createTarget", url="about:blank")
            self._session = self.call("Target.attachToTarget", flatten=True, **tab)
            self.call("Log.enable")
            self.call("Network.enable")
        self.call("Page.navigate", url=url)
        eventually(lambda: self.run("document.readyState == 'complete' && document.title"))

    def call(self, method, **params):
        asked = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._socket.sendall(json.dumps(asked).encode() + b"\0")
        while (message := self._next_message()).get("id") != asked["id"]:
            self.events.append(message)
        assert "result" in message, message
        return message["result"]

    def _next_message(self):
        while b"\0" not in self._received:
            data = self._socket.recv(2**20)
            assert data, "the browser has ended"
            self._received += data
        message, _, self._received = self._received.partition(b"\0")
        return json.loads(message)

    def run(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def prefer(self, scheme):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[feature])

    def stop(self):
        self._socket.close()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


@pytest.fixture
def browser(tmp_path, own):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs chromium on PATH; on Debian, `apt-get install chromium`")
    return own(Browser(program, tmp_path))


def test_the_page_shows_markup_as_text_and_needs_nothing_else(
    browser, start_gateway, new_member, member_ca
):
    well = new_member(answer=VERSION)
    hostile = new_member(pair=member_ca.issue(SUBJECT, hosts=[NAME]))
    entries = [well.cluster(f"member-{number:02}") for number in range(20)]
    gateway = start_gateway({"clusters": [*entries, hostile.cluster("zed")]})
    assert gateway.request("zed", "GET", "/version").status == 502
    status(gateway)
    browser.open(gateway.admin_url + "/")

    def shown():
        rows = "[...document.querySelectorAll('#clusters tbody')]"
        return browser.run(f"{rows}.filter(r => r.offsetHeight).map(r => r.innerText)")

    first, *rest = shown()
    assert first.startswith("zed")
    assert f"is for {NAME}, not 127.0.0.1" in first
    assert len(rest) == 20
    assert all("v1.15.12" in row for row in rest)
    assert SUBJECT[:-1] in browser.run("document.querySelector('#certificates td').innerText")
    assert browser.run("[document.title, document.images.length, document.scripts.length]") == [
        "skewgate: ready",
        0,
        1,
    ]
    fetched = [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")]
    assert [url for url in fetched if not url.startswith("data:")] == [gateway.admin_url + "/"]
    assert browser.seen("Log.entryAdded") == []

    browser.run("document.getElementById('filter').focus()")
    browser.call("Input.insertText", text="UP member-07")
    assert [row.split()[0] for row in shown()] == ["member-07"]

    backgrounds = set()
    for scheme in ("light", "dark"):
        browser.prefer(scheme)
        backgrounds.add(browser.run("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2

    # Were markup ever to slip through, the policy would still stop it.
    script = "Object.assign(document.createElement('script'), {text: 'document.title = 1'})"
    assert browser.run(f"document.body.append({script}); document.title") == "skewgate: ready"
