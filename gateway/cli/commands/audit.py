"""`skewgate audit`: what is adapted, lost, refused or stale on each member."""

import re
import sys
from typing import Annotated

import typer

from gateway.cli import source as options
from gateway.cli.output import Format, FormatOption
from gateway.errors import UsageError


def register(app: typer.Typer) -> None:
    app.command()(audit)


def audit(
    config: options.ConfigOption = None,
    kubeconfig: options.FleetOption = None,
    names: options.NamesOption = None,
    token_file: options.TokenFileOption = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="RELEASE",
            help="Show what an upgrade to this release, such as 1.34, would find.",
        ),
    ] = None,
    lists_all: Annotated[
        bool, typer.Option("--all", help="Name every object, and not a few for each cause.")
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """List the objects with a field that is adapted, lost, refused or stale, and the fix.

    It stores nothing. It exits with 1 if anything is refused or stale, or could not be read.
    """
    import uvloop

    from gateway import log
    from gateway.audit import report
    from gateway.cli.auditing import audit_fleet
    from gateway.cli.targets import find_targets

    minor = _minor_of(to) if to is not None else None
    log.discard()
    targets = uvloop.run(find_targets(config, kubeconfig, names or [], token_file))
    audits = uvloop.run(audit_fleet(targets, minor))
    if output is Format.JSON:
        sys.stdout.writelines(report.json_pieces(audits, minor))
    else:
        pages = ("\n".join(report.text_lines(each, minor, lists_all=lists_all)) for each in audits)
        print("\n\n".join(pages))
    if any(each.needs_attention for each in audits):
        raise typer.Exit(1)


def _minor_of(release: str) -> int:
    from gateway.kube.schema.history import OLDEST_MINOR
    from gateway.kube.translate.rules.place import CURRENT_MINOR

    match = re.fullmatch(r"v?1\.(\d{1,4})(\.\d+\S*)?", release.strip())
    if not (match and OLDEST_MINOR <= int(match[1]) <= CURRENT_MINOR):
        raise UsageError(
            f"--to takes a release from 1.{OLDEST_MINOR} to 1.{CURRENT_MINOR}, not {release!r}"
        )
    return int(match[1])
