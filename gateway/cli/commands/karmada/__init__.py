import typer

from gateway.cli.commands.karmada.doctor import doctor
from gateway.cli.commands.karmada.enroll import enroll, unenroll
from gateway.cli.commands.karmada.join import join
from gateway.cli.commands.karmada.reconcile import reconcile


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Diagnose Karmada's members, and put the gateway in their path.", no_args_is_help=True
    )
    for command in (doctor, enroll, join, reconcile, unenroll):
        group.command()(command)
    app.add_typer(group, name="karmada")
