from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.commands.karmada import options
from gateway.cli.output import blaming
from gateway.cli.source import ConfigOption

if TYPE_CHECKING:
    from gateway.karmada.client.api import Api


def reconcile(
    config: ConfigOption = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    ca_file: options.CaFile = None,
    gateway_url: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL",
            help="The gateway as Karmada reaches it: https for mode standalone, http for mode "
            "connect. Give it twice for both.",
            show_default="as each Cluster is enrolled",
        ),
    ] = None,
    via: options.Via = None,
    timeout: options.Timeout = "30s",
    skip_check: options.SkipCheck = False,
) -> None:
    """Keep the Clusters labelled skewgate/enroll=MODE enrolled, until stopped.

    It restores what another writer reverts, and follows rotations of the gateway's CA. It also
    audits every enrolled member, tells owners by Events, and repairs what an upgrade makes stale.
    """
    import asyncio
    import contextlib
    import signal

    import structlog

    from gateway import log
    from gateway.config.files import Files
    from gateway.config.values import parse_proxy, parse_server
    from gateway.install.karmada.record import keep_ca_recorded
    from gateway.karmada.enrolment.reconciler import Reconciler
    from gateway.karmada.upkeep.keeper import Keeper
    from gateway.tasks import supervise
    from gateway.text import hide_password
    from gateway.tls.certificates import parse_bundle

    loaded, files, urls = options.load_config(config), Files(), gateway_url or []
    settings = options.karmada_settings(loaded.config if loaded else None, kubeconfig, context)
    wanted = options.enroll_options(loaded, ca_file, via, None if skip_check else timeout)
    ca_path = options.ca_path(loaded, ca_file)
    with blaming("--gateway-url"):
        for url in urls:
            (parse_proxy if url.startswith("http://") else parse_server)(url)

    async def both(reconciler: Reconciler, keeper: Keeper) -> None:
        await asyncio.gather(reconciler.run(), keeper.run())

    async def run(api: "Api") -> None:
        api.credential()  # a kubeconfig that cannot work ends the command
        log.configure(loaded.config.log.level if loaded else "info")
        reconciler = Reconciler(api, wanted, urls, lambda: files.load(parse_bundle, ca_path))
        task = asyncio.create_task(both(reconciler, Keeper(api, loaded, files)))
        supervise(
            "record", lambda: keep_ca_recorded(api, lambda: files.load(parse_bundle, ca_path))
        )
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        gateways = [hide_password(url) for url in urls]
        structlog.get_logger().info("reconciling", ca=str(ca_path), gateways=gateways)
        with contextlib.suppress(asyncio.CancelledError):
            await task

    options.run_with_api(settings, run)
