"""`skewgate member install` and `uninstall`: a gateway inside a member, for its own pods."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from gateway.cli import installing
from gateway.cli.commands.karmada import options
from gateway.cli.output import blaming
from gateway.errors import UsageError

if TYPE_CHECKING:
    from gateway.install.member.installer import MemberInstaller
    from gateway.tls.certificates import KeyPair

T = TypeVar("T")

Kubeconfig = Annotated[str, typer.Option("--kubeconfig", metavar="FILE", help="For the member.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Put a gateway inside an old member, for that member's own pods.", no_args_is_help=True
    )
    for command in (install, uninstall):
        group.command()(command)
    app.add_typer(group, name="member")


def install(
    kubeconfig: Kubeconfig,
    context: options.Context = None,
    image: installing.Image = None,
    pull_secrets: installing.PullSecrets = None,
    cert_file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="For a member that does not sign: a certificate from its CA."
        ),
    ] = None,
    key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The key of --cert-file.")
    ] = None,
    renew: Annotated[
        bool, typer.Option("--renew", help="Renew the certificate even if that is not yet due.")
    ] = False,
    dry_run: installing.DryRun = False,
    no_wait: installing.NoWait = False,
    timeout: options.Timeout = "5m",
) -> None:
    """Install or upgrade the gateway, or renew its certificate. Needs Kubernetes 1.16 or later."""
    from gateway.config.values import parse_duration
    from gateway.install.member.installer import MemberOptions
    from gateway.install.pods import check_image, check_pull_secrets

    with blaming("--timeout"):
        seconds = parse_duration(timeout)
    chosen = MemberOptions(
        image=check_image(image),
        pull_secrets=check_pull_secrets(pull_secrets or ()),
        given_pair=_given_pair(cert_file, key_file),
        renew=renew,
        wait=not no_wait,
        seconds=seconds,
    )
    if dry_run:
        print(_run(kubeconfig, context, lambda installer: installer.as_yaml(chosen)), end="")
    else:
        _run(kubeconfig, context, lambda installer: installer.install(chosen))


def uninstall(
    kubeconfig: Kubeconfig,
    context: options.Context = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if workloads reach the API through it.")
    ] = False,
) -> None:
    """Remove what `member install` made, unless workloads depend on it."""
    _run(kubeconfig, context, lambda installer: installer.uninstall(force=force))


def _given_pair(cert_file: Path | None, key_file: Path | None) -> "KeyPair | None":
    from gateway.config.files import Files
    from gateway.tls.certificates import parse_key_pair

    if cert_file and key_file:
        with blaming("--cert-file and --key-file"):
            return Files().load(parse_key_pair, cert_file, key_file)
    if cert_file or key_file:
        raise UsageError("give --cert-file and --key-file together")
    return None


def _run(
    kubeconfig: str, context: str | None, work: Callable[["MemberInstaller"], Awaitable[T]]
) -> T:
    from gateway.install.member.installer import MemberInstaller

    settings = options.kubeconfig_settings(kubeconfig, context)
    return options.run_with_api(
        settings, lambda api: work(MemberInstaller(api, typer.echo)), "the member"
    )
