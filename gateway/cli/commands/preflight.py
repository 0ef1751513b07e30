"""`skewgate preflight`: what each cluster would make of some manifests."""

import enum
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli import source as options
from gateway.cli.output import Format, FormatOption, print_json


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
    kubeconfig: options.FleetOption = None,
    names: options.NamesOption = None,
    token_file: options.TokenFileOption = None,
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
    from gateway.cli.targets import find_targets
    from gateway.preflight import report
    from gateway.preflight.fleet import check_fleet
    from gateway.preflight.manifests import ManifestSet, read_manifests

    log.discard()
    manifest_set = ManifestSet(read_manifests(paths), namespace, create_namespace, server_side)
    translate = {k: v.value for k, v in {"emulate": emulate, "lossy": lossy}.items() if v}
    found = uvloop.run(find_targets(config, kubeconfig, names or [], token_file, translate))
    clusters = [each.target for each in found]

    with progress("Checking objects", len(clusters) * len(manifest_set.manifests)) as advance:
        checked = uvloop.run(check_fleet(clusters, manifest_set, advance))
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
