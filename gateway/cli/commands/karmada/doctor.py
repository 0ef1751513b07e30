import itertools
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.commands.karmada import options
from gateway.cli.output import Format, FormatOption, note, print_json
from gateway.cli.source import ConfigOption
from gateway.errors import UsageError
from gateway.text import printable

if TYPE_CHECKING:
    from gateway.cli.commands.karmada.access import GatewayAccess
    from gateway.karmada.client.api import Api
    from gateway.karmada.diagnosis.doctor import Diagnosis
    from gateway.karmada.model.objects import ClusterObject
    from gateway.karmada.model.problems import MemberProblem
    from gateway.plan.load import Loaded

_REASONS = {
    "tls": "TLS",
    "streamingLists": "streaming lists",
    "apiVersions": "API versions",
    "fields": "fields",
}
_HEADINGS = (
    *("NAME", "RELEASE", "NEEDS GATEWAY", "MODE"),
    *("TRANSLATION", "OBJECTS", "READY", "PROXY", "PROBLEMS"),
)


def doctor(
    names: options.Names = None,
    selector: options.Selector = None,
    config: ConfigOption = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    host_kubeconfig: options.HostKubeconfig = None,
    host_context: options.HostContext = None,
    ca_file: options.CaFile = None,
    skip_audit: Annotated[
        bool, typer.Option("--skip-audit", help="Do not read the objects of enrolled members.")
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """For each member: does it need the gateway, and can Karmada use it now?

    It changes nothing, prints the command that fixes each problem, and exits 1 if there is one.
    """
    import asyncio

    from gateway.audit.fleet import MEMBERS_AT_ONCE
    from gateway.cli.commands.karmada.access import GatewayAccess
    from gateway.cli.progress import progress
    from gateway.config.files import Files
    from gateway.karmada.client.members import controller_started, no_such_cluster
    from gateway.karmada.diagnosis.doctor import Doctor
    from gateway.karmada.model.problems import Commands, guess_gateway_url
    from gateway.tasks import map_concurrently

    names, loaded = options.check_names(names, selector), options.load_config(config)
    settings = options.karmada_settings(loaded.config if loaded else None, kubeconfig, context)
    access = GatewayAccess(settings, loaded, ca_file, host_kubeconfig, host_context)
    own_ca, record = _own_ca(access), access.record
    given = {"--config": config, "--kubeconfig": kubeconfig, "--context": context}
    given |= {"--host-kubeconfig": host_kubeconfig, "--host-context": host_context}
    shared = options.as_words(given)
    with_ca = ("--ca-file", str(ca_file or "GATEWAY-CA.crt")) if ca_file or not own_ca else ()

    async def examine(api: "Api") -> "tuple[list[Diagnosis], MemberProblem | None]":
        fleet = await options.select(api, [], selector)
        if absent := set(names).difference(each.name for each in fleet):
            raise no_such_cluster(min(absent))
        clusters = [each for each in fleet if each.name in names] if names else fleet
        url = record.url if record else guess_gateway_url(loaded.config if loaded else None, fleet)
        commands = Commands((*shared, *with_ca), shared, url)
        audits = None if skip_audit else asyncio.Semaphore(MEMBERS_AT_ONCE)
        started = await controller_started(api)
        examiner = Doctor(api, loaded, Files(), own_ca, commands, started, audits)
        checked = itertools.count(1)
        with progress("Checking members", len(clusters)) as advance:

            async def diagnose(cluster: "ClusterObject") -> "Diagnosis":
                found = await examiner.diagnose(cluster)
                advance()
                if output is Format.TEXT and not sys.stderr.isatty():  # where no bar is shown
                    count = f"{next(checked)}/{len(clusters)}"
                    print(f"checked {cluster.name} ({count})", file=sys.stderr)
                return found

            return await map_concurrently(diagnose, clusters), _credential_problem(api, loaded)

    diagnoses, own_problem = options.run_with_api(settings, examine)
    own = [own_problem.to_json()] if own_problem else []
    if output is Format.JSON:
        clusters = [each.to_json() for each in diagnoses]
        for cluster in clusters:  # the gateway's own problem concerns every member
            cluster["problems"] += own
        print_json({"clusters": clusters, "problems": own})
    else:
        _print_table(diagnoses)
        _print_findings(diagnoses, own)
    if own or any(each.problems for each in diagnoses):
        raise typer.Exit(1)


def _own_ca(access: "GatewayAccess") -> bytes | None:
    try:
        return access.ca
    except UsageError as error:
        if access.ca_file:
            raise
        note(f"a CA that was missed in a rotation will not be found: {error}")
        return None


def _credential_problem(api: "Api", loaded: "Loaded | None") -> "MemberProblem | None":
    """Of the gateway's credential where its config is given, and else of the one in use."""
    from gateway.config.files import Files
    from gateway.config.problems import ConfigError
    from gateway.karmada.client.api import Api
    from gateway.karmada.diagnosis.expiry import credential_problem

    karmada = loaded.config.karmada if loaded else None
    try:
        return credential_problem(Api(karmada, Files()) if karmada else api)
    except ConfigError as error:
        note(f"the gateway's credential was not checked: {error}")
        return None


def _print_table(diagnoses: "Sequence[Diagnosis]") -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(each, overflow="fold") for each in _HEADINGS), box=None, pad_edge=False)
    for found in diagnoses:
        cluster = found.cluster
        reasons = ", ".join(_REASONS[code] for code in found.needs.codes)
        cells = (
            cluster.name,
            found.release.git_version if found.release else "?",
            reasons or ("no" if found.release else "?"),
            ", ".join(filter(None, ("pull" if cluster.pulls else "", cluster.mode))) or "direct",
            found.translation or "-",
            _objects(found),
            cluster.ready or "-",
            found.proxy.summary,
            ", ".join(each.code for each in found.problems) or "-",
        )
        style = "yellow" if found.problems else ""
        table.add_row(*(Text(printable(each)) for each in cells), style=style)
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def _objects(found: "Diagnosis") -> str:
    if not (audit := found.audit):
        return "?" if found.translation else "-"
    counts = {
        "refused": audit.refused_works,
        "replicas stranded": audit.stranded_replicas,
        "stale": audit.stale,
        "lost": audit.lost,
        "adapted": audit.adapted,
    }
    parts = [f"{count} {what}" for what, count in counts.items() if count]
    return ", ".join([*parts, *(["not all read"] if audit.unread else [])]) or "clean"


def _print_findings(diagnoses: "Sequence[Diagnosis]", own: list[dict[str, str]]) -> None:
    problems = [(d.cluster.name, each.to_json()) for d in diagnoses for each in d.problems]
    problems += [("the gateway", each) for each in own]
    for name, problem in problems:
        print(f"\n{name}: {problem['message']}\n  fix: {problem['fix']}")
    names_by_note: dict[str, list[str]] = {}
    for found in diagnoses:
        for text in found.notes:
            names_by_note.setdefault(text, []).append(found.cluster.name)
    print()
    for text, names in names_by_note.items():
        print(f"note: {', '.join(names)}: {text}")
    print(f"Members: {len(diagnoses)}. Problems: {len(problems) or 'none'}.")
