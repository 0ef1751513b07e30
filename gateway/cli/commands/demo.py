import tempfile
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.output import blaming

ListenOption = Annotated[
    str, typer.Option(metavar="ADDR", help="Where callers connect. Port 0 takes a free one.")
]
AdminOption = Annotated[str, typer.Option(metavar="ADDR", help="The admin port.")]


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(listen: ListenOption = "127.0.0.1:0", admin: AdminOption = "127.0.0.1:0") -> None:
    """Run a built-in TLS 1.2-only member, and a gateway in front of it, on loopback."""
    from gateway.config.values import parse_address
    from gateway.demo.show import run_demo
    from gateway.runtime import host

    for option, address in (("--listen", listen), ("--admin", admin)):
        with blaming(option):
            parse_address(address)
    with tempfile.TemporaryDirectory(prefix="skewgate-demo-") as folder:
        host.run(run_demo(Path(folder), listen, admin))
