import tempfile
from pathlib import Path
from typing import Annotated

import typer

ListenOption = Annotated[
    str, typer.Option(metavar="ADDR", help="Where callers connect. Port 0 takes a free one.")
]
AdminOption = Annotated[str, typer.Option(metavar="ADDR", help="The admin port.")]


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(listen: ListenOption = "127.0.0.1:0", admin: AdminOption = "127.0.0.1:0") -> None:
    """Run a built-in TLS 1.2-only member, and a gateway in front of it, on loopback."""
    from gateway.demo.show import run_demo
    from gateway.runtime import host

    with tempfile.TemporaryDirectory(prefix="skewgate-demo-") as folder:
        host.run(run_demo(Path(folder), listen, admin))
