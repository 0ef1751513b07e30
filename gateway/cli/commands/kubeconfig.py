import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli import source as options
from gateway.cli.output import blaming, note
from gateway.errors import UsageError

if TYPE_CHECKING:
    from gateway.config.schema import Auth, ListenerSettings

ServerOption = Annotated[
    str | None,
    typer.Option(
        metavar="URL", help="The gateway as callers reach it.", show_default="its listener"
    ),
]
TokenFileOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The caller's token, for clusters that pass it through."),
]
UserOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The name in the client certificate, where one is issued."),
]
GroupOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A group for it. May be repeated.")
]
DaysOption = Annotated[
    int, typer.Option(min=1, max=3650, help="How many days that certificate is valid.")
]


def register(app: typer.Typer) -> None:
    app.command()(kubeconfig)


def kubeconfig(
    config: options.ConfigOption = None,
    kubeconfig: options.KubeconfigOption = None,
    listen: options.ListenOption = None,
    admin: options.AdminOption = None,
    state_dir: options.StateDirOption = None,
    server: ServerOption = None,
    token_file: TokenFileOption = None,
    user: UserOption = None,
    group: GroupOption = None,
    days: DaysOption = 365,
) -> None:
    """Print a kubeconfig that reaches every cluster through the gateway.

    Give it the options that `serve` was given.
    For clusters that lend or impersonate it issues a client certificate, so keep it private.
    """
    from datetime import timedelta

    from gateway.config.describe import to_yaml
    from gateway.config.files import Files
    from gateway.config.schema import Cluster
    from gateway.credentials import export
    from gateway.credentials.kubeconfig import read_kubeconfig
    from gateway.credentials.tokens import read_token
    from gateway.runtime.planner import open_authority

    files = Files()
    loaded = options.choose_source(config, kubeconfig, listen, admin, state_dir)(files)
    settings = loaded.config
    listener = next((each for each in settings.listeners if each.mode == "reverse"), None)
    streamed = {each.cluster for each in settings.listeners}
    clusters = [cluster for cluster in settings.clusters if cluster.name not in streamed]
    if not (listener and clusters):
        raise UsageError("this needs a listener in mode reverse, and an entry under `clusters`")
    url = _url(server, listener)
    original = read_kubeconfig(options.split_paths(kubeconfig), files) if kubeconfig else None
    context_names = (
        {name: context for context, name in original.cluster_names().items()} if original else {}
    )
    contexts = {
        each.name: original.context(context_names[each.name]) for each in clusters if original
    }
    if token_file:
        with blaming("--token-file"):
            read_token(token_file, files)

    @functools.cache
    def certificate_for(name: str) -> dict[str, Any]:
        with blaming("--user or --group"):
            pair = open_authority(settings, files).issue_client(name, group or [], timedelta(days))
        return export.certificate_user(pair)

    def user_for(cluster: Cluster) -> dict[str, Any]:
        trusts_our_ca = listener.tls.client_ca_file == settings.ca_cert_file
        if cluster.auth.mode != "passthrough" and trusts_our_ca:
            return certificate_for(_caller_name(user, cluster.name, cluster.auth))
        if token_file:
            return {"tokenFile": str(token_file.absolute())}
        if cluster.name in contexts:
            return export.passing_user(contexts[cluster.name])
        fix = "use --token-file, or give kubectl --token or --client-certificate"
        note(f"{cluster.name} has no credential in this file; {fix}")
        return {}

    # With --server there may be a front that routes by the name in that URL.
    routes_by_name = original and not (server or listener.tls.given_pairs)
    targets = [
        export.ExportedCluster(
            each.name,
            user_for(each),
            context_names.get(each.name, each.name),
            contexts[each.name].namespace if each.name in contexts else None,
            each.hosts[0] if routes_by_name and each.hosts else None,
        )
        for each in clusters
    ]
    # These stay, or kubectl would take another cluster in place of a broken current context.
    for name, problems in loaded.rejected.items():
        note(f"{name} is not served, so print this again once that is fixed: {problems[0]}")
        targets.append(export.ExportedCluster(name, export.NO_CREDENTIAL, context_names[name]))
    if (user or group) and not certificate_for.cache_info().currsize:
        note("--user and --group have no effect, as no cluster takes a certificate from our CA")
    trust = None if listener.tls.given_pairs else open_authority(settings, files).bundle
    if trust is None:
        fix = "unless it is a public one, give kubectl --certificate-authority"
        note(f"the listener's CA is not known here; {fix}")
    document = export.build_kubeconfig(targets, url, trust, original.current if original else "")
    print(to_yaml(document), end="")


def _url(server: str | None, listener: "ListenerSettings") -> str:
    from gateway.config.values import parse_server
    from gateway.credentials.export import listener_url

    if server:
        with blaming("--server"):
            return str(parse_server(server))
    if not listener.address.port:
        raise UsageError("the listener's port is chosen when it starts; give it with --server")
    return listener_url(listener)


def _caller_name(user: str | None, cluster: str, auth: "Auth") -> str:
    if auth.mode == "impersonate" and not user:
        raise UsageError(f"{cluster} impersonates its callers; say whom with --user")
    if user and auth.allowed_names and user not in auth.allowed_names:
        note(f"{cluster} will refuse {user}, who is not among its auth.allowedNames")
    return user or (auth.allowed_names or ["skewgate-caller"])[0]
