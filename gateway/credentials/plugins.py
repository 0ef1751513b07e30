"""Running exec plug-ins, and again before what they gave runs out."""

import asyncio
import contextlib
import dataclasses
import math
import os
import time
from collections.abc import Callable
from datetime import datetime

import orjson
import structlog

from gateway.credentials.credential import Credential, Plugin
from gateway.credentials.tokens import parse_token
from gateway.tls.certificates import parse_key_pair

log = structlog.get_logger()

RUN_TIMEOUT = 60
RETRY_SECONDS = 5
UNDATED_REFRESH_SECONDS = 300
MAX_OUTPUT_BYTES = 2**20


async def run_plugin(plugin: Plugin) -> tuple[Credential, float]:
    """A credential, and the Unix time at which it expires. Raises ValueError."""
    name = f"the exec plug-in {plugin.command[0]}"
    try:
        async with asyncio.timeout(RUN_TIMEOUT):
            code, output = await _run(plugin)
    except TimeoutError:
        raise ValueError(
            f"{name} did not finish in {RUN_TIMEOUT}s; is it asking for input?"
        ) from None
    except OSError as error:
        raise ValueError(f"cannot run {name}: {error.strerror}; install it") from None
    # Neither of its outputs is repeated: both may hold the credential.
    if len(output) >= MAX_OUTPUT_BYTES:
        raise ValueError(f"{name} printed over 1 MiB; run it by hand to see why")
    if code:
        raise ValueError(f"{name} exited with {code}; run it by hand to see why")
    try:
        return _parse(output)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(f"{name} printed no valid ExecCredential; run it by hand") from None


async def _run(plugin: Plugin) -> tuple[int, bytes]:
    spec = {"interactive": False} | ({"cluster": dict(plugin.cluster)} if plugin.cluster else {})
    info = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    process = await asyncio.create_subprocess_exec(
        *plugin.command,
        env={
            **os.environ,
            **dict(plugin.environment),
            "KUBERNETES_EXEC_INFO": orjson.dumps(info).decode(),
        },
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    assert process.stdout
    try:
        return 0, await process.stdout.readexactly(MAX_OUTPUT_BYTES)
    except asyncio.IncompleteReadError as ended:
        return await process.wait(), ended.partial
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()


def _parse(output: bytes) -> tuple[Credential, float]:
    status = orjson.loads(output)["status"]
    key_pair = None
    if status.get("clientCertificateData"):
        key_pair = parse_key_pair(status["clientCertificateData"], status["clientKeyData"])
    token = parse_token(status["token"]) if status.get("token") or not key_pair else ""
    expiry = status.get("expirationTimestamp")
    expires = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
    return Credential(token, key_pair), expires


class Plugins:
    """Keeps the answer of each plug-in in use fresh, and calls `changed` when one is new."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._tasks: dict[Plugin, asyncio.Task[None]] = {}
        self._answers: dict[Plugin, Credential] = {}
        self._faults: dict[Plugin, str] = {}

    @property
    def settled(self) -> bool:
        """Whether every plug-in has run once."""
        return all(plugin in self._answers or plugin in self._faults for plugin in self._tasks)

    def resolve(self, credential: Credential) -> Credential:
        """The credential with its plug-in's latest answer. Raises ValueError if there is none."""
        plugin = credential.plugin
        if plugin is None:
            return credential
        if plugin not in self._tasks:
            self._tasks[plugin] = asyncio.create_task(self._refresh(plugin))
        if plugin not in self._answers:
            raise ValueError(self._faults.get(plugin, "its exec plug-in is still running"))
        return dataclasses.replace(self._answers[plugin], impersonation=credential.impersonation)

    def keep_only(self, wanted: set[Plugin]) -> None:
        for plugin in self._tasks.keys() - wanted:
            self._tasks.pop(plugin).cancel()
            self._answers.pop(plugin, None)
            self._faults.pop(plugin, None)

    async def _refresh(self, plugin: Plugin) -> None:
        expires = math.inf
        while True:
            before = self._answers.get(plugin), self._faults.get(plugin)
            try:
                self._answers[plugin], expires = await run_plugin(plugin)
                self._faults.pop(plugin, None)
                left = expires - time.time()
                pause = UNDATED_REFRESH_SECONDS if left == math.inf else max(left / 2, 1)
            except ValueError as error:
                log.error("exec plug-in failed", reason=str(error))
                self._faults[plugin], pause = str(error), RETRY_SECONDS
                if expires <= time.time():  # the member's 401 would hide the cause
                    self._answers.pop(plugin, None)
            if before != (self._answers.get(plugin), self._faults.get(plugin)):
                self._changed()
            await asyncio.sleep(pause)
