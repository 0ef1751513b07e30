"""Running a kubeconfig's exec plug-in once, as client-go does.

Neither of a plug-in's outputs may reach a log or an error: both can hold the credential.
"""

import asyncio
import contextlib
import json
import math
import os
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from gateway.config.document import parse_document
from gateway.config.files import decode_text
from gateway.config.problems import ConfigError
from gateway.credentials.credential import Credential, Plugin
from gateway.tls.certificates import parse_key_pair

RUN_TIMEOUT = 60
SIGN_IN_TIMEOUT = 300  # with a terminal, where somebody may be following a prompt
MAX_OUTPUT_BYTES = 2**20

_STDIN, _STDERR = 0, 2


class PluginError(ValueError):
    """The message names the plug-in, the cause and the fix."""


def can_read_terminal() -> bool:
    """False for a background job too: the kernel would stop all of it at the first read."""
    try:
        return os.tcgetpgrp(_STDIN) == os.getpgrp()
    except OSError:  # not our controlling terminal, so job control does not apply
        return os.isatty(_STDIN)


async def run_plugin(plugin: Plugin, *, interactive: bool = False) -> tuple[Credential, float]:
    """A credential, and the Unix time at which it expires. Raises PluginError."""
    name = f"the exec plug-in {plugin.command[0]}"
    if plugin.interactive_mode == "Always" and not interactive:
        fix = "run the gateway in one, or set interactiveMode to IfAvailable"
        raise PluginError(f"{name} needs a terminal; {fix}")
    with _terminal() as terminal:
        seconds = RUN_TIMEOUT if terminal is None else SIGN_IN_TIMEOUT
        try:
            async with asyncio.timeout(seconds):
                code, output = await _run(plugin, interactive, terminal)
        except TimeoutError:
            message = f"{name} did not finish in {seconds}s; is it waiting for a sign-in?"
            raise PluginError(message) from None
        except OSError as error:
            fix = " ".join(plugin.install_hint.split()) or "install it"
            raise PluginError(f"cannot run {name}: {error.strerror}; {fix}") from None
    if len(output) >= MAX_OUTPUT_BYTES:
        raise PluginError(f"{name} printed over 1 MiB; run it by hand to see why")
    if code:
        raise PluginError(f"{name} exited with {code}; run it by hand to see why")
    try:
        return _read_answer(_decode(output), plugin.api_version)
    except ValueError as error:
        message = f"{name} printed no valid ExecCredential ({error}); run it by hand"
        raise PluginError(message) from None


@contextlib.contextmanager
def _terminal() -> Iterator[int | None]:
    """Where prompts go. Our own stderr will not do when it is redirected, as it is then a log."""
    try:
        descriptor = os.dup(_STDERR) if os.isatty(_STDERR) else os.open("/dev/tty", os.O_WRONLY)
    except OSError:
        descriptor = None
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)


async def _run(plugin: Plugin, interactive: bool, terminal: int | None) -> tuple[int, bytes]:
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.cluster:
        spec["cluster"] = dict(plugin.cluster, config=json.loads(plugin.cluster_config))
    info = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    process = await asyncio.create_subprocess_exec(
        *plugin.command,
        env={
            **os.environ,
            **dict(plugin.environment),
            "KUBERNETES_EXEC_INFO": json.dumps(info, separators=(",", ":")),
        },
        stdin=None if interactive else asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL if terminal is None else terminal,
    )
    assert process.stdout
    try:
        return 0, await process.stdout.readexactly(MAX_OUTPUT_BYTES)
    except asyncio.IncompleteReadError as ended:
        return await process.wait(), ended.partial
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()


def _decode(output: bytes) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(output)
    try:
        return parse_document(decode_text(output), "").data
    except (ConfigError, UnicodeError):
        raise ValueError("it is neither JSON nor YAML") from None


def _read_answer(answer: Any, api_version: str) -> tuple[Credential, float]:
    if not isinstance(answer, dict) or not isinstance(status := answer.get("status"), dict):
        raise ValueError("it has no status")
    for key, wanted in (("apiVersion", api_version), ("kind", "ExecCredential")):
        if (answer.get(key) or wanted) != wanted:
            raise ValueError(f"its {key} is not {wanted}")
    keys = ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
    token, certificate, key, expiry = values = [status.get(each) or "" for each in keys]
    if not all(isinstance(value, str) for value in values):
        raise ValueError("a value in its status is not a string")
    if bool(certificate) != bool(key):
        raise ValueError("it has only one of a certificate and its key")
    if not (token.strip() or certificate):
        raise ValueError("it has neither a token nor a certificate")
    if not token.strip().isprintable():
        raise ValueError("its token has control characters in it")
    key_pair = parse_key_pair(certificate, key) if certificate else None
    expires = _read_expiry(expiry)
    if key_pair:  # an expired one may fail the handshake, and then no 401 would replace it
        expires = min(expires, key_pair.leaf.not_valid_after_utc.timestamp())
    return Credential(token.strip(), key_pair), expires


def _read_expiry(text: str) -> float:
    if not text or text.startswith("0001-01-01"):  # Go's zero time
        return math.inf
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise ValueError("its expirationTimestamp is not an RFC 3339 time") from None
