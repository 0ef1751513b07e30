"""The options that `karmada install` and `member install` share."""

from typing import Annotated

import typer

Image = Annotated[
    str | None,
    typer.Option(
        "--image",
        metavar="IMAGE",
        help="The gateway's image.",
        show_default="as installed, or skewgate:VERSION",
    ),
]
PullSecrets = Annotated[
    list[str] | None,
    typer.Option(
        "--image-pull-secret",
        metavar="NAME",
        help="A Secret in the gateway's namespace to pull it with. It can be repeated.",
    ),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Print YAML with no key or token, and change nothing.")
]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Do not wait until the pods are ready.")]
