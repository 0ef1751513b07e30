"""`skewgate probe`: what TLS a server takes, and the cluster entry that works."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli import source as options
from gateway.cli.output import Format, FormatOption, blaming, note, print_json
from gateway.errors import CommandError, UsageError
from gateway.text import printable

if TYPE_CHECKING:
    from gateway.probe.targets import ProbeTarget


def register(app: typer.Typer) -> None:
    app.command()(probe)


def _with_url(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="With a URL")


def probe(
    url: Annotated[str | None, typer.Argument(metavar="[URL]", help="https://HOST:PORT")] = None,
    config: options.ConfigOption = None,
    kubeconfig: options.KubeconfigOption = None,
    cluster: Annotated[
        str | None,
        typer.Option(
            "--cluster",
            "--context",
            metavar="NAME",
            help="One cluster of the config or its Karmada, or one context. Default: all.",
        ),
    ] = None,
    ca_file: Annotated[
        Path | None, _with_url("--ca-file", "FILE", "CAs to trust. Default: the system's roots.")
    ] = None,
    server_name: Annotated[
        str | None, _with_url("--server-name", "NAME", "The name to send and verify.")
    ] = None,
    proxy_url: Annotated[
        str | None, _with_url("--proxy-url", "URL", "An http, https or socks5 proxy.")
    ] = None,
    cert_file: Annotated[
        Path | None, _with_url("--cert-file", "FILE", "A client certificate, if one is needed.")
    ] = None,
    key_file: Annotated[Path | None, _with_url("--key-file", "FILE", "Its key.")] = None,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="For each connection, and each answer.")
    ] = "5s",
    output: FormatOption = Format.TEXT,
) -> None:
    """Show what TLS a server takes, whether Karmada can use it, and the cluster entry that works.

    A credential goes only to a server that has been verified, and only if it insists on one.
    """
    import uvloop
    from rich.console import Console

    from gateway.probe import targets
    from gateway.probe.report import probe_all
    from gateway.probe.tables import print_report

    seconds = _seconds(timeout)
    with_url = (ca_file, server_name, proxy_url, cert_file, key_file)
    if sum(map(bool, (url, config, kubeconfig))) != 1:
        raise UsageError("give one of URL, --config FILE and --kubeconfig FILE")
    if url and cluster:
        raise UsageError("--cluster goes with --config or --kubeconfig, not with a URL")
    if not url and any(with_url):
        raise UsageError(
            "--ca-file, --server-name, --proxy-url, --cert-file and --key-file go with a URL; "
            "a config or a kubeconfig has its own"
        )
    if url:
        chosen = [targets.from_url(url, *with_url)]
    elif config:
        chosen = targets.choose(uvloop.run(_clusters_of(config, cluster)), cluster, config)
    else:
        chosen = targets.from_kubeconfig(options.split_paths(kubeconfig or ""), cluster)

    reports = uvloop.run(probe_all(chosen, seconds))
    if output is Format.JSON:
        print_json(reports[0] if url or cluster else reports)
    else:
        console = Console(highlight=False)
        if not console.is_terminal:
            console.width = 120
        for report in reports:
            print_report(console, report)

    endpoints = [each for report in reports for each in (report, *report["otherEndpoints"])]
    if faults := [each["error"] for each in endpoints if each["error"]]:
        several = f"{len(faults)} of {len(endpoints)} servers could not be probed"
        raise CommandError(several if len(endpoints) > 1 else printable(faults[0]))


async def _clusters_of(config: Path, wanted: str | None) -> list["ProbeTarget"]:
    """The file's clusters, and then Karmada's unless the file has the one that is wanted."""
    from gateway.config.files import Files
    from gateway.karmada.client.members import list_members
    from gateway.plan.load import load_file
    from gateway.probe.targets import ProbeTarget, from_cluster

    files = Files()
    loaded = load_file(config, files)
    found = {each.name: from_cluster(each, files) for each in loaded.config.clusters}
    if loaded.config.karmada is None or wanted in found:
        return list(found.values())
    try:
        members = await list_members(loaded, files)
    except CommandError as error:
        if wanted or not found:
            raise
        note(f"Karmada's clusters are left out: {error}")
        members = []
    for member in members:
        if member.settings:
            found[member.name] = from_cluster(member.settings, files, member.token)
        elif member.name == wanted or not member.cluster.has_no_endpoint:
            found[member.name] = ProbeTarget(member.name, fault=member.error)
        else:
            note(f"{member.name} is left out: {member.error}")
    return list(found.values())


def _seconds(timeout: str) -> float:
    from gateway.config.values import parse_duration

    with blaming("--timeout"):
        seconds = parse_duration(timeout)
    if seconds <= 0:
        raise UsageError("--timeout must be longer than 0s")
    return seconds
