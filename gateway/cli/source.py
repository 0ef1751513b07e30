"""The options that say where the configuration comes from."""

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.errors import UsageError

if TYPE_CHECKING:
    from gateway.plan.load import Source

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="FILE", help="The config file, in YAML or JSON."),
]
KubeconfigOption = Annotated[
    str | None,
    typer.Option(
        "--kubeconfig",
        metavar="FILE",
        help="Instead of a config: one cluster per context. Takes a list, as KUBECONFIG does.",
    ),
]
ListenOption = Annotated[
    str | None,
    typer.Option(
        "--listen",
        metavar="ADDR",
        help="With --kubeconfig: where callers connect.",
        show_default="127.0.0.1:8443",
    ),
]
AdminOption = Annotated[
    str | None,
    typer.Option(
        "--admin",
        metavar="ADDR",
        help="With --kubeconfig: the admin port.",
        show_default="127.0.0.1:9090",
    ),
]
StateDirOption = Annotated[
    Path | None,
    typer.Option(
        "--state-dir",
        metavar="DIR",
        help="Without --config: where the gateway keeps its CA.",
        show_default="~/.local/state/skewgate",
    ),
]
FleetOption = Annotated[
    str | None,
    typer.Option(
        "--kubeconfig",
        metavar="FILE",
        help="Alone: one cluster per context, or a Karmada context's members. "
        "With --config: credentials for its clusters.",
    ),
]
NamesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--cluster",
        "--context",
        metavar="NAME",
        help="Only this cluster or context. May be repeated.",
    ),
]
TokenFileOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A token for every cluster that has no other credential."),
]


def split_paths(kubeconfig: str) -> tuple[Path, ...]:
    parts = dict.fromkeys(filter(None, kubeconfig.split(os.pathsep)))
    if not parts or "\n" in kubeconfig:
        raise UsageError("--kubeconfig takes the path of a file, or several with : between them")
    # Path.expanduser raises for an unknown user; this leaves the path to fail by its name.
    return tuple(Path(os.path.expanduser(part)).absolute() for part in parts)  # noqa: PTH111


def choose_source(
    config: Path | None,
    kubeconfig: str | None,
    listen: str | None = None,
    admin: str | None = None,
    state_dir: Path | None = None,
) -> "Source":
    from gateway.plan.contexts import load_kubeconfig
    from gateway.plan.load import load_file

    if bool(config) == bool(kubeconfig):
        raise UsageError("give either --config FILE or --kubeconfig FILE")
    if config is None:
        paths = split_paths(kubeconfig or "")
        return functools.partial(
            load_kubeconfig, paths, listen=listen, admin=admin, state_dir=state_dir
        )
    if listen or admin or state_dir:
        raise UsageError(
            "--listen, --admin and --state-dir go with --kubeconfig; "
            "with --config, set listeners, admin and stateDir in the file"
        )
    return functools.partial(load_file, config)
