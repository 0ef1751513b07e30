"""`skewgate status`: a running gateway's /status, as tables."""

import contextlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli import source as options
from gateway.cli.output import Format, FormatOption, blaming, print_json
from gateway.errors import CommandError, UsageError
from gateway.text import printable

if TYPE_CHECKING:
    from gateway.config.values import Address

CONFIG_IN_CONTAINER = Path("/etc/skewgate/config/skewgate.yaml")
SIDECAR_ADMIN = "127.0.0.1:15090"  # also where a port-forward to a sidecar ends
TIMEOUT_SECONDS = 20
MAX_STATUS_BYTES = 256 * 2**20


def register(app: typer.Typer) -> None:
    app.command()(status)


def status(
    admin: Annotated[
        str | None,
        typer.Option(
            "--admin",
            metavar="ADDR",
            help="The admin port.",
            show_default="in the gateway's container its own, else 127.0.0.1:9090, then :15090",
        ),
    ] = None,
    config: options.ConfigOption = None,
    all_certificates: Annotated[
        bool, typer.Option("--all", help="List every certificate, however many are valid.")
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show a running gateway's clusters and certificates."""
    from rich.console import Console

    from gateway.admin.summary import Summary
    from gateway.admin.tables import print_summary

    if not (admin or config) and os.path.isfile(CONFIG_IN_CONTAINER):  # noqa: PTH113
        config = CONFIG_IN_CONTAINER
    address = _admin_address(admin, config)
    try:
        body = _fetch(address)
    except CommandError as error:
        if admin or config:
            raise
        address = _admin_address(SIDECAR_ADMIN, None)
        try:
            body = _fetch(address)
        except CommandError:
            raise error from None
    try:
        document: Any = json.loads(body)
        summary = Summary(document)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise CommandError(
            f"{address} has no status that this version can read; check that it is the admin port"
        ) from None
    if output is Format.JSON:
        print_json(document)
        return
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 400  # a line for each row, for grep
    print_summary(console, summary, all_certificates=all_certificates)


def _admin_address(admin: str | None, config: Path | None) -> "Address":
    from gateway.config.document import parse_document
    from gateway.config.files import read_text
    from gateway.config.schema import Admin
    from gateway.config.values import parse_address

    if admin and config:
        raise UsageError("give either --admin ADDR or --config FILE")
    with blaming("--config" if config else "--admin"):
        # Only this one key is read: the status matters most when the rest does not load.
        if config:
            section = parse_document(read_text(config), str(config)).data.get("admin")
            admin = section.get("address") if isinstance(section, dict) else None
        written = str(admin or Admin().address).removeprefix("http://").rstrip("/")
        return parse_address(written).local


def _fetch(address: "Address") -> bytes:
    import http.client

    connection = http.client.HTTPConnection(address.host, address.port, timeout=TIMEOUT_SECONDS)
    fix = "check that the gateway runs, and give its admin port with --admin or --config"
    try:
        with contextlib.closing(connection):
            connection.request("GET", "/status")
            response = connection.getresponse()
            body = response.read(MAX_STATUS_BYTES)
    except http.client.HTTPException:
        raise CommandError(f"{address} does not answer in plain HTTP; {fix}") from None
    except OSError as error:
        raise CommandError(f"cannot reach {address}: {error.strerror or error}; {fix}") from None
    if response.status != 200:
        said = printable(body[:200].decode(errors="replace").strip())
        raise CommandError(f"{address} answers {response.status} ({said}); {fix}")
    return body
