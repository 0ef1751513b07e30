"""The entry point: collects the commands and turns errors into exit codes."""

import contextlib
import importlib
import os
import pkgutil
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from gateway import __version__
from gateway.cli import commands
from gateway.errors import CommandError


def _print_version(asked: bool) -> None:
    if asked:
        print(f"skewgate {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """A reverse proxy that hides version skew between a federation and its member clusters."""


_HELP_OPTIONS = ["-h", "--help"]


class _Commands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        _hide_flag_types(self)


def _hide_flag_types(command: Any) -> None:
    """Typer prints <bool> after a flag, as if it took a value."""
    context = command.context_class(command, help_option_names=_HELP_OPTIONS)
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _hide_flag_types(subcommand)


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_Commands,
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        # Typer's own tracebacks can print local variables, and ours hold tokens.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": _HELP_OPTIONS},
    )
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def _fill_closed_streams() -> None:
    """Or the next socket or key file to be opened would take the place of one."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)  # the lowest that is free
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, "r" if name == "stdin" else "w"))


def main() -> None:
    _fill_closed_streams()
    if not sys.warnoptions:  # they are for developers, who can ask with -W
        warnings.simplefilter("ignore")
    try:
        try:
            build_app()(prog_name="skewgate")
        finally:
            sys.stdout.flush()
    except CommandError as error:
        print(f"skewgate: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            where = f"{error.filename}: " if error.filename else ""
            print(f"skewgate: {where}{error.strerror or error}", file=sys.stderr)
        with contextlib.suppress(OSError):
            sys.stdout.close()  # or Python would try to flush it once more
        sys.exit(1)
