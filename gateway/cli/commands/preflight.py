"""`skewgate preflight`: what each cluster would make of some manifests."""

import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli import source as options
from gateway.cli.output import Format, FormatOption, blaming, print_json
from gateway.errors import UsageError

if TYPE_CHECKING:
    from gateway.probe.targets import ProbeTarget


class Emulate(enum.StrEnum):
    CURRENT = "current"
    LEGACY = "legacy"
    BOTH = "both"


class Lossy(enum.StrEnum):
    REJECT = "reject"
    WARN = "warn"


class FailOn(enum.StrEnum):
    ADVISORY = "advisory"
    LOSSY = "lossy"
    REFUSED = "refused"


def register(app: typer.Typer) -> None:
    app.command()(preflight)


def preflight(
    paths: Annotated[
        list[Path],
        typer.Option(
            "--filename",
            "-f",
            metavar="PATH",
            help="A file, a folder, or - for standard input. May be repeated.",
        ),
    ],
    config: options.ConfigOption = None,
    kubeconfig: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Alone: one cluster per context. With --config: credentials for its clusters.",
        ),
    ] = None,
    names: Annotated[
        list[str] | None,
        typer.Option(
            "--cluster",
            "--context",
            metavar="NAME",
            help="Only this cluster or context. May be repeated.",
        ),
    ] = None,
    token_file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A token for every cluster that has no other credential."
        ),
    ] = None,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", metavar="NAME", help="For objects that name none.")
    ] = "default",
    create_namespace: Annotated[
        bool, typer.Option("--create-namespace", help="Assume that missing namespaces get created.")
    ] = False,
    server_side: Annotated[
        bool, typer.Option("--server-side", help="Try a server-side apply, as Helm 4 makes.")
    ] = False,
    emulate: Annotated[
        Emulate | None,
        typer.Option(
            case_sensitive=False,
            help="Try this value of translate.emulate.",
            show_default="the config's, or current",
        ),
    ] = None,
    lossy: Annotated[
        Lossy | None,
        typer.Option(
            case_sensitive=False,
            help="Try this value of translate.lossy.",
            show_default="the config's, or reject",
        ),
    ] = None,
    fail_on: Annotated[
        FailOn, typer.Option(case_sensitive=False, help="Exit with 1 from this verdict on.")
    ] = FailOn.LOSSY,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show what each cluster would make of a `kubectl apply` of these manifests.

    It runs the gateway's own rules and dry runs. It needs no running gateway, and stores nothing.
    """
    import uvloop
    from rich.console import Console

    from gateway import log
    from gateway.cli.progress import progress
    from gateway.preflight import report
    from gateway.preflight.check import Installation
    from gateway.preflight.fleet import check_fleet
    from gateway.preflight.manifests import read_manifests

    if not (config or kubeconfig):
        raise UsageError("give the clusters with --config FILE or --kubeconfig FILE")
    log.configure("critical")  # whatever goes wrong is in the report
    installation = Installation(read_manifests(paths), namespace, create_namespace, server_side)
    translate = {k: v.value for k, v in {"emulate": emulate, "lossy": lossy}.items() if v}
    clusters = uvloop.run(_clusters(config, kubeconfig, names or [], token_file, translate))

    with progress("Checking objects", len(clusters) * len(installation.manifests)) as advance:
        checked = uvloop.run(check_fleet(clusters, installation, advance))
    if output is Format.JSON:
        print_json(report.as_json(checked))
    else:
        console = Console(highlight=False)
        if not console.is_terminal:
            console.width = 200
        report.print_table(console, checked)

    verdicts = {result.verdict.value for each in checked for result in each.results.values()}
    failing = list(FailOn)[list(FailOn).index(fail_on) :]
    if verdicts.intersection(failing) or any(each.error for each in checked):
        raise typer.Exit(1)


async def _clusters(
    config: Path | None,
    kubeconfig: str | None,
    names: list[str],
    token_file: Path | None,
    translate: dict[str, str],
) -> list["ProbeTarget"]:
    from gateway.config.files import Files
    from gateway.credentials.tokens import read_token
    from gateway.preflight import clusters
    from gateway.probe.targets import from_kubeconfig

    with blaming("--token-file"):
        token = read_token(token_file, Files()) if token_file else ""
    contexts = from_kubeconfig(options.split_paths(kubeconfig), None) if kubeconfig else []
    found = await clusters.of_config(config, names) if config else contexts
    lenders = contexts if config else []  # of credentials
    return [
        clusters.prepared(each, lenders, token, translate) for each in clusters.named(found, names)
    ]
