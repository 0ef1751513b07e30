"""The gateway's own credentials: from files, from a kubeconfig's user, or from its plug-in."""

import base64
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gateway.config.fields import decode_data
from gateway.config.files import Files
from gateway.config.schema import Auth
from gateway.credentials.kubeconfig import Context, Entry
from gateway.credentials.tokens import parse_token, read_token
from gateway.http.messages import Header
from gateway.tls.certificates import KeyPair, parse_bundle, parse_key_pair


@dataclass(frozen=True, slots=True)
class Plugin:
    """A kubeconfig's exec plug-in, which prints a credential when it is run."""

    command: tuple[str, ...] = field(repr=False)
    environment: tuple[tuple[str, str], ...] = field(repr=False)
    api_version: str
    cluster: tuple[tuple[str, str], ...]  # what the plug-in is told, if it asked


@dataclass(frozen=True, slots=True)
class Credential:
    token: str = field(default="", repr=False)
    key_pair: KeyPair | None = None
    plugin: Plugin | None = None
    impersonation: tuple[Header, ...] = ()  # a kubeconfig's `as` and its kin
    server: str = field(default="", repr=False, compare=False)  # that its context names

    @property
    def headers(self) -> list[Header]:
        bearer = [(b"Authorization", f"Bearer {self.token}".encode())] if self.token else []
        return [*bearer, *self.impersonation]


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
        # As in client-go, a credential that is written out wins over a plug-in.
        plugin = None if token or key_pair else _plugin(context.user, context.cluster, files)
        server = str(context.cluster.values.get("server"))
        return Credential(token, key_pair, plugin, _impersonation(context.user), server)
    except ValueError as error:
        raise context.user.error(str(error)) from None
    except (AttributeError, KeyError, TypeError):
        raise context.user.error("this user is malformed; see `kubectl config view`") from None


def _key_pair(user: Entry, files: Files) -> KeyPair | None:
    values = user.values
    keys = ("client-certificate", "client-key")
    if not any(name.startswith(keys) for name in values):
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


def _plugin(user: Entry, cluster: Entry, files: Files) -> Plugin:
    if "exec" not in user.values:
        raise ValueError("this user has no token, client certificate or exec plug-in; add one")
    spec = user.values["exec"]
    program = str(user.folder / spec["command"]) if "/" in spec["command"] else spec["command"]
    command = (program, *(argument or "" for argument in _list(spec.get("args"))))
    environment = tuple((item["name"], item.get("value") or "") for item in _list(spec.get("env")))
    if "\0" in "".join([*command, *map("=".join, environment)]):
        raise ValueError("its exec section has control characters in it; remove them")
    wants_cluster = str(spec.get("provideClusterInfo")).lower() == "true"
    told = _cluster_info(cluster, files) if wants_cluster else {}
    return Plugin(command, environment, str(spec["apiVersion"]), tuple(told.items()))


def _cluster_info(cluster: Entry, files: Files) -> dict[str, str]:
    keys = ("server", "tls-server-name", "certificate-authority-data", "proxy-url")
    info = {key: str(cluster.values[key]) for key in keys if key in cluster.values}
    path = cluster.values.get("certificate-authority")
    if path and "certificate-authority-data" not in info:
        bundle = files.load(parse_bundle, Path(path))
        info["certificate-authority-data"] = base64.b64encode(bundle).decode()
    return info


def _impersonation(user: Entry) -> tuple[Header, ...]:
    values = user.values
    lines = [("User", values.get("as")), ("Uid", values.get("as-uid"))]
    lines += [("Group", group) for group in _list(values.get("as-groups"))]
    for name, extras in values.get("as-user-extra", {}).items():
        lines += [(f"Extra-{quote(name, safe='')}", extra) for extra in _list(extras)]
    if not all(value.isprintable() for _, value in lines if value):
        raise ValueError("a name to impersonate has control characters in it; remove them")
    return tuple((f"Impersonate-{name}".encode(), value.encode()) for name, value in lines if value)
