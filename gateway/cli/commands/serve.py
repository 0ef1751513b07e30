import typer

from gateway.cli import source as options


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    config: options.ConfigOption = None,
    kubeconfig: options.KubeconfigOption = None,
    listen: options.ListenOption = None,
    admin: options.AdminOption = None,
    state_dir: options.StateDirOption = None,
) -> None:
    """Run the gateway.

    It reloads when its files change or on SIGHUP, and drains on SIGTERM or Ctrl-C.
    """
    source = options.choose_source(config, kubeconfig, listen, admin, state_dir)

    from gateway.runtime import host
    from gateway.runtime.gateway import Gateway

    host.run(Gateway(source).run())
