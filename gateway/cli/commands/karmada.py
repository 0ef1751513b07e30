import enum
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli import source as options
from gateway.errors import CommandError, UsageError

if TYPE_CHECKING:
    from gateway.config.schema import Config
    from gateway.karmada.enroller import Enroller


class Mode(enum.StrEnum):
    STANDALONE = "standalone"
    TRANSPARENT = "transparent"
    CONNECT = "connect"


Name = Annotated[str, typer.Argument(metavar="NAME", help="The name of Karmada's Cluster.")]
Kubeconfig = Annotated[
    str | None,
    typer.Option(
        "--kubeconfig",
        metavar="FILE",
        help="For karmada-apiserver.",
        show_default="karmada.kubeconfig of --config",
    ),
]
Context = Annotated[
    str | None, typer.Option("--context", metavar="NAME", help="The context of that kubeconfig.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print a diff, and change nothing.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Put the gateway between Karmada and a member, or take it out.", no_args_is_help=True
    )
    group.command()(enroll)
    group.command()(unenroll)
    app.add_typer(group, name="karmada")


def enroll(
    name: Name,
    config: options.ConfigOption = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    ca_file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The CA of the gateway's certificates.",
            show_default="that of --config",
        ),
    ] = None,
    mode: Annotated[
        Mode | None,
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
            show_default="as enrolled",
        ),
    ] = None,
    via: Annotated[
        str | None,
        typer.Option(metavar="ADDR", help="Check the gateway at this address: a forwarded port."),
    ] = None,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to keep checking.")
    ] = "30s",
    skip_check: Annotated[
        bool, typer.Option("--skip-check", help="Switch without asking the gateway first.")
    ] = False,
    dry_run: DryRun = False,
) -> None:
    """Have Karmada trust the gateway and, once that reaches the member, use it.

    It is safe to interrupt and to repeat. Repeat it after each step of `ca rotate`.
    """
    from gateway.config.values import parse_address, parse_duration
    from gateway.karmada.enroller import EnrollOptions

    settings = _settings(config)
    first = settings.listeners[0].mode if settings else "reverse"
    try:
        enroll_options = EnrollOptions(
            ca=_gateway_ca(settings, ca_file),
            mode=mode.value if mode else None,
            default_mode=first if first in ("transparent", "connect") else "standalone",
            gateway_url=gateway_url,
            via=parse_address(via) if via else None,
            timeout=None if skip_check else parse_duration(timeout),
        )
    except ValueError as error:
        raise UsageError(str(error)) from None
    _run(
        name,
        settings,
        kubeconfig,
        context,
        dry_run,
        lambda enroller: enroller.enroll(enroll_options),
    )


def unenroll(
    name: Name,
    config: options.ConfigOption = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    dry_run: DryRun = False,
) -> None:
    """Restore the Cluster and its caBundle. This needs no running gateway."""
    _run(name, _settings(config), kubeconfig, context, dry_run, lambda each: each.unenroll())


def _settings(config: Path | None) -> "Config | None":
    from gateway.config.files import Files

    return options.choose_source(config, None)(Files()).config if config else None


def _gateway_ca(settings: "Config | None", ca_file: Path | None) -> bytes:
    """Raises ValueError. Never makes a CA: no running gateway would have that one."""
    from gateway.config.files import Files
    from gateway.tls.certificates import parse_bundle

    if ca_file is None:
        if settings is None:
            raise ValueError("give the gateway's CA with --ca-file, or its config with --config")
        if all(listener.tls.given_pairs for listener in settings.listeners):
            raise ValueError("the listeners' certificates are given; name their CA with --ca-file")
        ca_file = settings.ca_cert_file
        if not ca_file.exists():
            raise ValueError(f"there is no {ca_file}; start the gateway first, or give --ca-file")
    return Files().load(parse_bundle, ca_file)


def _run(
    name: str,
    settings: "Config | None",
    kubeconfig: str | None,
    context: str | None,
    dry_run: bool,
    work: Callable[["Enroller"], Awaitable[None]],
) -> None:
    import asyncio

    from gateway.config.fields import CLUSTER_NAME
    from gateway.config.files import Files
    from gateway.config.karmada import Karmada
    from gateway.karmada.answers import explain
    from gateway.karmada.api import Api
    from gateway.karmada.enroller import Enroller

    if not CLUSTER_NAME.fullmatch(name):
        raise UsageError(f"{name!r} is not a cluster's name; see `kubectl get clusters`")
    karmada = settings.karmada if settings else None
    if kubeconfig:
        karmada = Karmada.model_construct(kubeconfig=options.split_paths(kubeconfig))
    if karmada is None:
        raise UsageError("give --kubeconfig, or a --config that has karmada.kubeconfig")
    karmada = karmada.model_copy(update={"context": context or karmada.context})

    async def main() -> None:
        async with Api(karmada, Files()) as api:
            await work(Enroller(api, name, typer.echo, dry_run=dry_run))

    try:
        asyncio.run(main())
    except KeyError as error:
        raise CommandError(explain(error)) from None
