import typer

from gateway.cli.commands.karmada.doctor import doctor
from gateway.cli.commands.karmada.enroll import enroll, unenroll
from gateway.cli.commands.karmada.install import install, uninstall
from gateway.cli.commands.karmada.join import join
from gateway.cli.commands.karmada.reconcile import reconcile


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Install the gateway beside Karmada, and put it in its members' path.",
        no_args_is_help=True,
    )
    for command in (install, doctor, enroll, join, reconcile, unenroll, uninstall):
        group.command()(command)
    app.add_typer(group, name="karmada")
