import re
from typing import Annotated

import typer

from gateway.cli.commands.karmada import options
from gateway.cli.source import ConfigOption
from gateway.errors import UsageError

_KARMADA_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,46}[a-z0-9])?")


def join(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new Cluster's name.")],
    cluster_kubeconfig: Annotated[
        str, typer.Option(metavar="FILE", help="For the member, as its administrator.")
    ],
    gateway_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="The gateway as Karmada reaches it: https for mode standalone, http for connect.",
            show_default="the installed gateway",
        ),
    ] = None,
    cluster_context: Annotated[
        str | None, typer.Option(metavar="NAME", help="The context of the member's kubeconfig.")
    ] = None,
    annotation: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="For the Cluster. It can be repeated."),
    ] = None,
    config: ConfigOption = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    host_kubeconfig: options.HostKubeconfig = None,
    host_context: options.HostContext = None,
    ca_file: options.CaFile = None,
    via: options.Via = None,
    timeout: options.Timeout = "30s",
    skip_check: options.SkipCheck = False,
) -> None:
    """Join a new push member through the gateway, so that no component needs a restart.

    Use it in place of `karmadactl join`. It is safe to interrupt and to repeat.
    """
    from gateway.cli.commands.karmada.access import GatewayAccess
    from gateway.config.files import Files
    from gateway.karmada.client.api import Api
    from gateway.karmada.enrolment import join as joining
    from gateway.karmada.enrolment.route import choose_route
    from gateway.karmada.model.objects import ClusterObject

    if not _KARMADA_NAME.fullmatch(name):
        raise UsageError("a Cluster's name has up to 48 lower-case letters, digits and hyphens")
    annotations, loaded = _read_annotations(annotation or []), options.load_config(config)
    connects = gateway_url and gateway_url.startswith("http://")
    mode = options.EnrolmentMode.CONNECT if connects else options.EnrolmentMode.STANDALONE
    limit = None if skip_check else timeout
    settings = options.karmada_settings(loaded.config if loaded else None, kubeconfig, context)
    access = GatewayAccess(settings, loaded, ca_file, host_kubeconfig, host_context)
    wanted = access.enroll_options(via, limit, mode, gateway_url)
    choose_route(ClusterObject(name), wanted)  # a wrong URL is refused before the member is asked
    member_settings = options.kubeconfig_settings(cluster_kubeconfig, cluster_context)

    async def run(karmada: Api) -> None:
        async with Api(member_settings, Files(), "the member") as member:
            await joining.join(karmada, member, name, wanted, annotations, typer.echo)

    access.run(run)


def _read_annotations(pairs: list[str]) -> dict[str, str]:
    from gateway.karmada.model.annotations import PREFIX, read_policy

    if not all("=" in each for each in pairs):
        raise UsageError("--annotation takes KEY=VALUE, such as skewgate/translate-emulate=current")
    annotations = dict(each.split("=", 1) for each in pairs)
    _, problems = read_policy({k: v for k, v in annotations.items() if k.startswith(PREFIX)})
    if problems:
        raise UsageError(f"--annotation: {problems[0]}")
    return annotations
