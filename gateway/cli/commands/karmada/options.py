"""The options that the `karmada` commands share, and reading them."""

import enum
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from gateway.cli import source
from gateway.cli.output import blaming
from gateway.errors import CommandError, UsageError

if TYPE_CHECKING:
    from gateway.config.karmada import Karmada
    from gateway.config.schema import Config
    from gateway.karmada.client.api import Api
    from gateway.karmada.enrolment.route import EnrollOptions
    from gateway.karmada.model.objects import ClusterObject
    from gateway.plan.load import Loaded

T = TypeVar("T")


class EnrolmentMode(enum.StrEnum):
    STANDALONE = "standalone"
    TRANSPARENT = "transparent"
    CONNECT = "connect"


Names = Annotated[
    list[str] | None, typer.Argument(metavar="[NAME]...", help="Names of Karmada's Clusters.")
]
Selector = Annotated[
    str | None,
    typer.Option("--selector", "-l", metavar="LABELS", help="The Clusters with these labels."),
]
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
HostKubeconfig = Annotated[
    str | None,
    typer.Option(
        "--host-kubeconfig",
        metavar="FILE",
        help="For the cluster that runs Karmada.",
        show_default="KUBECONFIG, or ~/.kube/config",
    ),
]
HostContext = Annotated[
    str | None,
    typer.Option("--host-context", metavar="NAME", help="The context of that kubeconfig."),
]
CaFile = Annotated[
    Path | None,
    typer.Option(
        "--ca-file",
        metavar="FILE",
        help="The CA of the gateway's certificates.",
        show_default="that of --config, or of the installed gateway",
    ),
]
Via = Annotated[
    str | None,
    typer.Option(
        "--via", metavar="ADDR", help="Check the gateway at this address: a forwarded port."
    ),
]
Timeout = Annotated[
    str, typer.Option("--timeout", metavar="DURATION", help="How long to keep checking.")
]
Restart = Annotated[
    bool,
    typer.Option("--restart", help="Then restart the components of Karmada that need it."),
]
SkipCheck = Annotated[
    bool, typer.Option("--skip-check", help="Do not check that the gateway reaches the member.")
]


def load_config(config: Path | None) -> "Loaded | None":
    from gateway.config.files import Files

    return source.choose_source(config, None)(Files()) if config else None


def kubeconfig_settings(kubeconfig: str, context: str | None) -> "Karmada":
    from gateway.config.karmada import Karmada

    return Karmada.model_construct(kubeconfig=source.split_paths(kubeconfig), context=context)


def host_settings(host_kubeconfig: str | None, host_context: str | None) -> "Karmada":
    kubeconfig = host_kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    return kubeconfig_settings(kubeconfig, host_context)


def as_words(given: Mapping[str, object]) -> tuple[str, ...]:
    """The options that were given, for a command that we suggest."""
    return tuple(word for flag, value in given.items() if value for word in (flag, str(value)))


def karmada_settings(
    config: "Config | None", kubeconfig: str | None, context: str | None
) -> "Karmada":
    if kubeconfig:
        return kubeconfig_settings(kubeconfig, context)
    if config is None or (karmada := config.karmada) is None:
        raise UsageError("give --kubeconfig, or a --config that has karmada.kubeconfig")
    return karmada.model_copy(update={"context": context or karmada.context})


def ca_path(loaded: "Loaded | None", ca_file: Path | None) -> Path:
    """Never makes a CA: no running gateway would have that one."""
    if ca_file:
        return ca_file
    if loaded is None:
        raise UsageError(
            "give the gateway's CA with --ca-file, or its config with --config; a gateway from "
            "`skewgate karmada install` needs neither"
        )
    if all(listener.tls.given_pairs for listener in loaded.config.listeners):
        raise UsageError("the listeners' certificates are given; name their CA with --ca-file")
    if not (path := loaded.config.ca_cert_file).exists():
        raise UsageError(f"there is no {path}; start the gateway first, or give --ca-file")
    return path


def read_ca(loaded: "Loaded | None", ca_file: Path | None) -> bytes:
    from gateway.config.files import Files
    from gateway.tls.certificates import parse_bundle

    with blaming("the gateway's CA"):
        return Files().load(parse_bundle, ca_path(loaded, ca_file))


def enroll_options(
    loaded: "Loaded | None",
    ca_file: Path | None,
    via: str | None,
    timeout: str | None,
    mode: EnrolmentMode | None = None,
    gateway_url: str | None = None,
    find_ca: Callable[[], bytes] | None = None,
) -> "EnrollOptions":
    """With no `timeout`, the gateway is not checked."""
    from gateway.config.values import parse_address, parse_duration
    from gateway.karmada.enrolment.route import EnrollOptions

    first = loaded.config.listeners[0].mode if loaded else "reverse"
    with blaming("--via"):
        address = parse_address(via) if via else None
    with blaming("--timeout"):
        seconds = None if timeout is None else parse_duration(timeout)
    return EnrollOptions(
        ca=find_ca() if find_ca else read_ca(loaded, ca_file),
        mode=mode.value if mode else None,
        default_mode=first if first in ("transparent", "connect") else "standalone",
        gateway_url=gateway_url,
        via=address,
        timeout=seconds,
        loaded=loaded,
    )


def check_names(names: Sequence[str] | None, selector: str | None = None) -> list[str]:
    from gateway.config.fields import CLUSTER_NAME

    if names and selector is not None:
        raise UsageError("give either names or --selector")
    if selector is not None and not selector.strip():  # an unset variable must not mean "all"
        raise UsageError("--selector is empty; give labels such as region=eu")
    for name in names or ():
        if not CLUSTER_NAME.fullmatch(name):
            raise UsageError(f"{name!r} is not a cluster's name; see `kubectl get clusters`")
    return list(dict.fromkeys(names or ()))


async def select(api: "Api", names: Sequence[str], selector: str | None) -> "list[ClusterObject]":
    """Those of the named Clusters that exist. With no names, all that match."""
    from gateway.karmada.client.answers import ApiError
    from gateway.karmada.client.members import list_clusters

    try:
        clusters = await list_clusters(api, selector)
    except ApiError as error:
        if error.status == 400 and selector:
            raise UsageError(f"--selector: {error.reason}") from None
        raise
    return [each for each in clusters if each.name in names] if names else clusters


def run_with_api(
    settings: "Karmada", work: Callable[["Api"], Awaitable[T]], peer: str = "Karmada"
) -> T:
    import asyncio

    from gateway import log
    from gateway.config.files import Files
    from gateway.karmada.client.answers import explain
    from gateway.karmada.client.api import Api

    async def main() -> T:
        async with Api(settings, Files(), peer) as api:
            return await work(api)

    log.discard()
    try:
        return asyncio.run(main())
    except KeyError as error:
        raise CommandError(explain(error)) from None
