import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gateway.cli import source as options
from gateway.errors import UsageError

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
DaysOption = Annotated[int, typer.Option(min=1, max=3650, help="How long it is valid.")]


def register(app: typer.Typer) -> None:
    app.command()(kubeconfig)


def kubeconfig(
    config: options.ConfigOption = None,
    kubeconfig: options.KubeconfigOption = None,
    listen: options.ListenOption = None,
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

    import yaml

    from gateway.config import export
    from gateway.config.files import Files
    from gateway.config.kubeconfig import read_kubeconfig
    from gateway.config.load import named_contexts
    from gateway.config.schema import Cluster
    from gateway.config.spellings import parse_server
    from gateway.runtime.planner import open_authority

    files = Files()
    settings = options.choose_source(config, kubeconfig, listen, None, state_dir)(files).config
    listener = next((each for each in settings.listeners if each.mode == "reverse"), None)
    streamed = {each.cluster for each in settings.listeners}
    clusters = [cluster for cluster in settings.clusters if cluster.name not in streamed]
    if not (listener and clusters):
        raise UsageError("this needs a listener in mode reverse, and an entry under `clusters`")
    original = read_kubeconfig(options.split_paths(kubeconfig), files) if kubeconfig else None
    contexts = named_contexts(original) if original else {}

    def user_for(cluster: Cluster) -> dict[str, Any]:
        auth = cluster.auth
        if auth.mode != "passthrough" and listener.tls.client_ca_file == settings.ca_cert_file:
            if auth.mode == "impersonate" and not user:
                raise UsageError(f"{cluster.name} impersonates its callers; say whom with --user")
            name = user or (auth.allowed_names or ["skewgate-caller"])[0]
            pair = open_authority(settings, files).issue_client(name, group or [], timedelta(days))
            return export.certificate_user(pair)
        if token_file:
            return {"tokenFile": str(token_file.absolute())}
        if cluster.name in contexts:
            return export.passing_user(contexts[cluster.name])
        mend = "use --token-file, or give kubectl --token or --client-certificate"
        print(f"note: {cluster.name} has no credential in this file; {mend}", file=sys.stderr)
        return {}

    try:
        url = str(parse_server(server)) if server else export.listener_url(listener)
        targets = [export.Target(c, user_for(c), contexts.get(c.name)) for c in clusters]
    except ValueError as error:
        raise UsageError(f"check --server, --user and --group: {error}") from None
    if listener.tls.given_pairs:
        trust = None
        mend = "unless it is a public one, give kubectl --certificate-authority"
        print(f"note: the listener's CA is not known here; {mend}", file=sys.stderr)
    else:
        trust = open_authority(settings, files).bundle
    document = export.build_kubeconfig(targets, url, trust, original.current if original else "")
    print(yaml.safe_dump(document, sort_keys=False), end="")
