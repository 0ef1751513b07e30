import contextlib
import os
import re
import shlex
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from gateway.cli import installing
from gateway.cli.commands.karmada import options
from gateway.cli.commands.karmada.doctor import doctor
from gateway.cli.output import blaming, note
from gateway.errors import CommandError, UsageError

if TYPE_CHECKING:
    from gateway.config.karmada import Karmada
    from gateway.install.karmada.installer import Installer
    from gateway.karmada.client.api import Api

T = TypeVar("T")

Kubeconfig = Annotated[
    str | None, typer.Option("--kubeconfig", metavar="FILE", help="For karmada-apiserver.")
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NAME",
        help="The host cluster's namespace in which Karmada runs.",
        show_default="as installed, or karmada-system",
    ),
]


def install(
    kubeconfig: Kubeconfig = None,
    context: options.Context = None,
    host_kubeconfig: options.HostKubeconfig = None,
    host_context: options.HostContext = None,
    namespace: Namespace = None,
    image: installing.Image = None,
    pull_secrets: installing.PullSecrets = None,
    karmada_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="karmada-apiserver as the gateway's pods reach it.",
            show_default="as installed, or its Service",
        ),
    ] = None,
    dry_run: installing.DryRun = False,
    only: Annotated[
        Literal["karmada", "host"] | None,
        typer.Option(help="With --dry-run: print only what goes to that cluster."),
    ] = None,
    no_wait: installing.NoWait = False,
    timeout: options.Timeout = "5m",
) -> None:
    """Install or upgrade the gateway and its reconciler, with their rights, credentials and CA.

    It checks everything first, keeps the CA and your settings, and is safe to interrupt and repeat.
    """
    from gateway.config.values import parse_duration, parse_server
    from gateway.install import pods
    from gateway.install.karmada.installer import InstallOptions, render
    from gateway.install.rollout import wait_until_ready

    if only and not dry_run:
        raise UsageError("--only goes with --dry-run")
    with blaming("--timeout"):
        seconds = parse_duration(timeout)
    with blaming("--karmada-url"):
        url = "" if karmada_url is None else str(parse_server(karmada_url))
    asked = InstallOptions(
        namespace=_check_namespace(namespace),
        image=pods.check_image(image),
        pull_secrets=pods.check_pull_secrets(pull_secrets or ()),
        karmada_url=url,
        host_is_named=bool(host_kubeconfig or host_context),
    )
    if dry_run and not kubeconfig:
        print(render(asked, only), end="")
        return
    karmada, host = _clusters(kubeconfig, context, host_kubeconfig, host_context)
    if dry_run:
        asked = _run(karmada, host, note, lambda each, _: each.check(asked))
        print(render(asked, only), end="")
        return

    async def work(installer: "Installer", host_api: "Api") -> None:
        checked = await installer.check(asked)
        if not image and checked.image == pods.DEFAULT_IMAGE:
            note(f"the nodes must have the image {checked.image}; name your own with --image")
        workloads = await installer.install(checked, os.pathsep.join(map(str, host.kubeconfig)))
        if not no_wait:
            await wait_until_ready(host_api, workloads, seconds, typer.echo)

    _run(karmada, host, typer.echo, work)
    typer.echo()
    try:
        with contextlib.suppress(typer.Exit):  # members that are not enrolled yet are no failure
            doctor(kubeconfig=kubeconfig, context=context)
    except CommandError as error:
        note(f"the members were not checked: {error}")
    given = options.as_words({"--kubeconfig": kubeconfig, "--context": context})
    when = "Once the pods are ready" if no_wait else "Next"
    typer.echo(f"\n{when}: skewgate karmada enroll --needed --restart {shlex.join(given)}")


def uninstall(
    kubeconfig: Kubeconfig = None,
    context: options.Context = None,
    host_kubeconfig: options.HostKubeconfig = None,
    host_context: options.HostContext = None,
    namespace: Namespace = None,
) -> None:
    """Remove what `install` made, its CA included. It refuses while members are enrolled."""
    name = _check_namespace(namespace)
    karmada, host = _clusters(kubeconfig, context, host_kubeconfig, host_context)
    if _run(karmada, host, typer.echo, lambda each, _: each.uninstall(name)):
        typer.echo("The gateway is uninstalled.")
        note("if you have not restarted karmada-controller-manager since `unenroll`, do that now")
    else:
        typer.echo("Nothing of `install` is there.")


def _check_namespace(name: str | None) -> str:
    if name is not None and not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name):
        raise UsageError("--namespace takes up to 63 lower-case letters, digits and hyphens")
    return name or ""


def _clusters(
    kubeconfig: str | None,
    context: str | None,
    host_kubeconfig: str | None,
    host_context: str | None,
) -> "tuple[Karmada, Karmada]":
    """Karmada, and the host cluster: as named, as installed, or else the current context."""
    from gateway.cli.commands.karmada.access import GatewayAccess

    if not kubeconfig:
        raise UsageError("give --kubeconfig, for karmada-apiserver")
    karmada = options.kubeconfig_settings(kubeconfig, context)
    host = GatewayAccess(karmada, None, None, host_kubeconfig, host_context).host
    return karmada, host or options.host_settings(None, None)


def _run(
    karmada: "Karmada",
    host: "Karmada",
    say: Callable[[str], None],
    work: Callable[["Installer", "Api"], Awaitable[T]],
) -> T:
    from gateway.config.files import Files
    from gateway.install.karmada.installed import HOST
    from gateway.install.karmada.installer import Installer
    from gateway.karmada.client.api import Api

    async def with_both(api: Api) -> T:
        async with Api(host, Files(), HOST) as host_api:
            return await work(Installer(api, host_api, say), host_api)

    return options.run_with_api(karmada, with_both)
