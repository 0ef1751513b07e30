"""`skewgate repair`: makes stale objects say what was meant, in the member's own fields."""

from typing import Annotated

import typer

from gateway.cli import source as options
from gateway.cli.output import Format, FormatOption, print_json


def register(app: typer.Typer) -> None:
    app.command()(repair)


def repair(
    config: options.ConfigOption = None,
    kubeconfig: options.FleetOption = None,
    names: options.NamesOption = None,
    token_file: options.TokenFileOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Try each repair, and store nothing.")
    ] = False,
    rollouts: Annotated[
        int,
        typer.Option(min=1, metavar="N", help="How many workloads of a member roll at a time."),
    ] = 3,
    output: FormatOption = Format.TEXT,
) -> None:
    """Make stale objects say what was meant, and remove what the gateway added.

    It first says which workloads will roll. It can be interrupted and run again. It exits with 1
    if an object stays stale, or something could not be read.
    """
    import sys

    import uvloop

    from gateway import log
    from gateway.audit.fleet import MEMBERS_AT_ONCE
    from gateway.audit.run import MemberRepair, RepairRun
    from gateway.cli.auditing import works_readers
    from gateway.cli.targets import find_targets
    from gateway.tasks import map_concurrently

    def say(line: str) -> None:
        print(line, file=sys.stderr if output is Format.JSON else sys.stdout, flush=True)

    async def run() -> list[MemberRepair]:
        targets = await find_targets(config, kubeconfig, names or [], token_file)
        async with works_readers(targets) as reader_for:
            runs = [RepairRun(t.target, reader_for(t), say, rollouts, dry_run) for t in targets]
            return await map_concurrently(RepairRun.run, runs, MEMBERS_AT_ONCE)

    log.discard()
    results = uvloop.run(run())
    if output is Format.JSON:
        print_json({"clusters": [each.to_json() for each in results]})
    if not all(each.is_complete for each in results):
        raise typer.Exit(1)
