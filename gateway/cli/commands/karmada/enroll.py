from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.commands.karmada import options
from gateway.cli.output import Format, FormatOption, print_json
from gateway.cli.source import ConfigOption
from gateway.errors import CommandError, UsageError
from gateway.text import printable

if TYPE_CHECKING:
    from gateway.cli.commands.karmada.access import Restarter
    from gateway.karmada.client.api import Api
    from gateway.karmada.enrolment.fleet import MemberResult, Operation
    from gateway.plan.load import Loaded

All = Annotated[bool, typer.Option("--all", help="Every Cluster.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print a diff, and change nothing.")]


def enroll(
    names: options.Names = None,
    every: All = False,
    selector: options.Selector = None,
    needed: Annotated[
        bool, typer.Option("--needed", help="Only those that `doctor` says need the gateway.")
    ] = False,
    config: ConfigOption = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    host_kubeconfig: options.HostKubeconfig = None,
    host_context: options.HostContext = None,
    ca_file: options.CaFile = None,
    mode: Annotated[
        options.EnrolmentMode | None,
        typer.Option(
            case_sensitive=False,
            help="How Karmada's traffic comes to the gateway.",
            show_default="as enrolled, or by the first listener of --config, or standalone",
        ),
    ] = None,
    gateway_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="The gateway as Karmada reaches it: for spec.apiEndpoint in mode standalone, "
            "and for spec.proxyURL in mode connect.",
            show_default="as enrolled, or the installed gateway",
        ),
    ] = None,
    via: options.Via = None,
    timeout: options.Timeout = "30s",
    skip_check: options.SkipCheck = False,
    force: Annotated[
        bool, typer.Option("--force", help="Take a CA that does not follow the enrolled one.")
    ] = False,
    restart: options.Restart = False,
    dry_run: DryRun = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Have Karmada trust the gateway and, once that reaches the member, use it.

    If it fails, trust stays as it was. Repeat it after each step of `ca rotate`.
    """
    from gateway.cli.commands.karmada.access import GatewayAccess

    loaded = options.load_config(config)
    batch = _Batch(options.check_names(names, selector), every, selector, needed, dry_run, output)
    limit = None if skip_check else timeout
    settings = options.karmada_settings(loaded.config if loaded else None, kubeconfig, context)
    access = GatewayAccess(settings, loaded, ca_file, host_kubeconfig, host_context)
    wanted = access.enroll_options(via, limit, mode, gateway_url)
    restarter = access.prepare_restart(batch.say) if restart and not dry_run else None
    results = access.run(
        lambda api: batch.run(api, loaded, lambda each: each.enroll(replace(wanted, force=force))),
    )
    batch.finish(results, restarter, "the previous route or caBundle")


def unenroll(
    names: options.Names = None,
    every: All = False,
    selector: options.Selector = None,
    config: ConfigOption = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    host_kubeconfig: options.HostKubeconfig = None,
    host_context: options.HostContext = None,
    force: Annotated[
        bool, typer.Option("--force", help="Go on even if that harms the member, or may.")
    ] = False,
    restart: options.Restart = False,
    dry_run: DryRun = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Restore the Cluster and its caBundle, and say what the member loses.

    It refuses if the member would freeze or lose objects. It needs no running gateway.
    """
    from gateway.cli.commands.karmada.access import GatewayAccess

    loaded = options.load_config(config)
    batch = _Batch(options.check_names(names, selector), every, selector, False, dry_run, output)
    settings = options.karmada_settings(loaded.config if loaded else None, kubeconfig, context)
    access = GatewayAccess(settings, loaded, None, host_kubeconfig, host_context)
    restarter = access.prepare_restart(batch.say) if restart and not dry_run else None
    results = options.run_with_api(
        settings,
        lambda api: batch.run(api, loaded, lambda each: each.unenroll(loaded, force=force)),
    )
    batch.finish(results, restarter, "the gateway", " Keep the gateway running until then.")


@dataclass(frozen=True)
class _Batch:
    """The members that one command is about, and how their results are printed."""

    names: list[str]
    every: bool
    selector: str | None
    needed: bool
    dry_run: bool
    output: Format

    def __post_init__(self) -> None:
        if self.every and (self.names or self.selector):
            raise UsageError("--all goes with neither names nor --selector")
        if not (self.names or self.every or self.selector or self.needed):
            raise UsageError("name the Clusters, or give --all or --selector")

    @property
    def is_single(self) -> bool:
        """One named member's steps are printed as they happen, with no name before them."""
        return len(self.names) == 1 and not self.needed and self.output is Format.TEXT

    async def run(
        self, api: "Api", loaded: "Loaded | None", operation: "Operation"
    ) -> "list[MemberResult]":
        from gateway.config.files import Files
        from gateway.karmada.diagnosis.doctor import Doctor
        from gateway.karmada.enrolment.fleet import apply_to_member, not_needed
        from gateway.tasks import map_concurrently

        names, left_out = self.names, {}
        if self.needed or not names:  # named members need no right to list
            clusters = await options.select(api, names, self.selector)
            names = names or [each.name for each in clusters]
            if self.needed:
                found = await not_needed(Doctor(api, loaded, Files()), clusters)
                left_out = {each.name: each for each in found}
        say = typer.echo if self.is_single else lambda text: None

        async def apply(name: str) -> "MemberResult":
            result = left_out.get(name) or await apply_to_member(
                api, name, operation, dry_run=self.dry_run, say=say
            )
            if self.output is Format.TEXT:
                self._print(result)
            return result

        return await map_concurrently(apply, names)

    def _print(self, result: "MemberResult") -> None:
        lines = [f"Warning: {printable(each)}" for each in result.outcome.warnings]
        if not self.is_single:
            errors = f"Failed: {result.error}".splitlines() if result.error else []
            lines = [f"{result.name}: {each}" for each in (*result.messages, *lines, *errors)]
        for line in lines:
            typer.echo(line)

    def say(self, text: str) -> None:
        typer.echo(text, err=self.output is Format.JSON)

    def finish(
        self,
        results: "list[MemberResult]",
        restarter: "Restarter | None",
        watches_use: str,
        advice: str = "",
    ) -> None:
        restart = list(dict.fromkeys(each for r in results for each in r.outcome.restart))
        if self.output is Format.JSON:
            clusters = [each.to_json() for each in results]
            print_json({"clusters": clusters, "restart": restart, "dryRun": self.dry_run})
        else:
            if not self.is_single:
                counts = Counter(each.result for each in results)
                summary = ", ".join(f"{count} {result}" for result, count in counts.items())
                typer.echo(f"Clusters: {summary or 'none match'}.")
            if restart and not restarter:
                typer.echo(
                    f"Restart these where you run them, as their watches keep using {watches_use}: "
                    f"{', '.join(restart)}.{advice}"
                )
        if restarter:
            restarter.restart(restart, [each.name for each in results if not each.error])
        errors = {each.name: each.error for each in results if each.error}
        all_misused = len(errors) == len(results) and all(
            isinstance(each, UsageError) for each in errors.values()
        )
        if errors and (self.is_single or all_misused):
            raise next(iter(errors.values()))
        if errors:
            raise CommandError(f"{len(errors)} of {len(results)} failed: {', '.join(errors)}")
