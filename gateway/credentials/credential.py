"""The gateway's own credentials: from files, from a kubeconfig's user, or from its plug-in."""

import base64
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from gateway.config.fields import decode_data
from gateway.config.files import Files
from gateway.config.schema import Auth
from gateway.credentials.kubeconfig import Context, KubeconfigEntry
from gateway.credentials.tokens import parse_token, read_token
from gateway.http.messages import Header
from gateway.tls.certificates import KeyPair, parse_key_pair


@dataclass(frozen=True, slots=True)
class Plugin:
    """A kubeconfig's exec plug-in, which prints a credential when it is run."""

    command: tuple[str, ...] = field(repr=False)
    environment: tuple[tuple[str, str], ...] = field(repr=False)
    api_version: str
    cluster: tuple[tuple[str, object], ...] = field(repr=False)  # what it is told, if it asked
    cluster_config: str = field(default="null", repr=False)  # the cluster's extension, as JSON
    interactive_mode: str = "IfAvailable"
    install_hint: str = ""


@dataclass(frozen=True, slots=True)
class Credential:
    token: str = field(default="", repr=False)
    key_pair: KeyPair | None = None
    plugin: Plugin | None = None
    impersonation: tuple[Header, ...] = ()  # a kubeconfig's `as`, `as-groups` and so on
    basic: str = field(default="", repr=False)  # a kubeconfig's username:password
    server: str = field(default="", repr=False, compare=False)  # that its context names
    expires: float = math.inf  # as Unix time; only a plug-in's answer has one
    run: int = 0  # which run of its plug-in gave it

    @property
    def headers(self) -> list[Header]:
        if self.token:
            return [(b"Authorization", f"Bearer {self.token}".encode()), *self.impersonation]
        if self.basic:
            encoded = base64.b64encode(self.basic.encode())
            return [(b"Authorization", b"Basic " + encoded), *self.impersonation]
        return [*self.impersonation]


def from_files(auth: Auth, files: Files) -> Credential:
    """Raises ValueError."""
    token = read_token(auth.token_file, files) if auth.token_file else ""
    if auth.cert_file and auth.key_file:
        return Credential(token, files.load(parse_key_pair, auth.cert_file, auth.key_file))
    return Credential(token)


def from_context(context: Context, files: Files) -> Credential:
    """Raises ConfigError."""
    if context.user is None:
        raise context.cluster.error(f"context {context.name!r} has no user; give it one")
    user = context.user.values
    try:
        if "tokenFile" in user:
            token = read_token(Path(user["tokenFile"]), files)
        else:
            token = parse_token(user["token"]) if "token" in user else ""
        key_pair = _key_pair(context.user, files)
        basic = f"{user['username']}:{user.get('password', '')}" if "username" in user else ""
        # As in client-go, a credential that is written out wins over a plug-in.
        is_written = token or key_pair or basic
        plugin = None if is_written else _plugin(context.user, context.cluster, files)
        server = str(context.cluster.values.get("server"))
        return Credential(token, key_pair, plugin, _impersonation(context.user), basic, server)
    except ValueError as error:
        raise context.user.error(str(error)) from None
    except (AttributeError, KeyError, TypeError, yaml.YAMLError):
        raise context.user.error("this user is malformed; see `kubectl config view`") from None


def _key_pair(user: KubeconfigEntry, files: Files) -> KeyPair | None:
    values = user.values
    keys = ("client-certificate", "client-key")
    if not any(name.startswith(keys[0]) for name in values):  # kubectl ignores a key alone
        return None
    if not all(key in values or f"{key}-data" in values for key in keys):
        raise ValueError("a client certificate and its key go together; add the missing one")
    if not any(f"{key}-data" in values for key in keys):
        return files.load(parse_key_pair, *(Path(values[key]) for key in keys))
    cert_text, key_text = (
        decode_data(values[f"{key}-data"])
        if f"{key}-data" in values
        else files.load(str, Path(values[key]))
        for key in keys
    )
    return parse_key_pair(cert_text, key_text)


def _list(value: object) -> list[Any]:
    if value and not isinstance(value, list):
        raise ValueError("args, env and groups are lists; start each item with `- `")
    return value if isinstance(value, list) else []


def _plugin(user: KubeconfigEntry, cluster: KubeconfigEntry, files: Files) -> Plugin:
    if "exec" not in user.values:
        raise ValueError("this user has no token, client certificate or exec plug-in; add one")
    spec = user.values["exec"]
    program = str(user.folder / spec["command"]) if "/" in spec["command"] else spec["command"]
    command = (program, *(argument or "" for argument in _list(spec.get("args"))))
    environment = tuple((item["name"], item.get("value") or "") for item in _list(spec.get("env")))
    if "\0" in "".join([*command, *map("=".join, environment)]):
        raise ValueError("its exec section has control characters in it; remove them")
    version, mode = str(spec["apiVersion"]), spec.get("interactiveMode") or "IfAvailable"
    if mode not in ("Never", "IfAvailable", "Always"):
        raise ValueError("its exec.interactiveMode is unknown; set Never, IfAvailable or Always")
    wants_cluster = _is_true(spec.get("provideClusterInfo"))
    info = _cluster_info(cluster, files) if wants_cluster else {}
    config = json.dumps(_exec_extension(cluster) if wants_cluster else None, default=str)
    hint = str(spec.get("installHint") or "")
    return Plugin(command, environment, version, tuple(info.items()), config, mode, hint)


def _is_true(value: object) -> bool:
    return str(value).lower() in ("true", "yes", "on", "y")


def _cluster_info(cluster: KubeconfigEntry, files: Files) -> dict[str, object]:
    """What client-go tells a plug-in that sets provideClusterInfo."""
    values = cluster.values
    texts = ("server", "tls-server-name", "certificate-authority-data", "proxy-url")
    flags = ("insecure-skip-tls-verify", "disable-compression")
    info: dict[str, object] = {key: str(values[key]) for key in texts if key in values}
    info |= {key: True for key in flags if _is_true(values.get(key))}
    if "certificate-authority" in values and "certificate-authority-data" not in values:
        bundle = files.load(str, Path(values["certificate-authority"]))
        info["certificate-authority-data"] = base64.b64encode(bundle.encode()).decode()
    return info


def _exec_extension(cluster: KubeconfigEntry) -> object:
    for index, item in enumerate(_list(cluster.values.get("extensions"))):
        if item["name"] == "client.authentication.k8s.io/exec" and "extension" in item:
            key = (*cluster.key, "cluster", "extensions", index, "extension")
            return cluster.document.typed(key)
    return None


def _impersonation(user: KubeconfigEntry) -> tuple[Header, ...]:
    values = user.values
    lines = [("User", values.get("as")), ("Uid", values.get("as-uid"))]
    lines += [("Group", group) for group in _list(values.get("as-groups"))]
    for name, extras in values.get("as-user-extra", {}).items():
        lines += [(f"Extra-{quote(name, safe='')}", extra) for extra in _list(extras)]
    if not all(value.isprintable() for _, value in lines if value):
        raise ValueError("a name to impersonate has control characters in it; remove them")
    return tuple((f"Impersonate-{name}".encode(), value.encode()) for name, value in lines if value)
