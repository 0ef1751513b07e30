"""`skewgate bench`: handshake throughput and latency of any TLS server."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from gateway.bench import plan as planning
from gateway.bench.groups import parse_groups
from gateway.bench.plan import Header, LoadPlan, Mode, TlsOffer
from gateway.cli.output import Format, FormatOption, print_json
from gateway.config.values import parse_duration
from gateway.errors import CommandError, UsageError
from gateway.tls.suites import parse_suites
from gateway.tls.versions import parse_version

T = TypeVar("T")

TOKEN_VARIABLE = "SKEWGATE_BENCH_TOKEN"
DEFAULT_SECONDS = 5.0
LONGEST_SECONDS = 24 * 3600
LARGEST_FILE = 256 * 1024 * 1024


def register(app: typer.Typer) -> None:
    app.command()(bench)


def _load(text: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Load", **limits)


def _tls(text: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="TLS", **limits)


def _http(text: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Requests", **limits)


def bench(
    url: Annotated[str, typer.Argument(metavar="URL", help="https://HOST:PORT/PATH")],
    mode: Annotated[
        list[str] | None,
        _load(
            "handshake (the default), resumed, connect (a new connection and a request), "
            "keepalive, or all. Several run in turn.",
            "--mode",
            "-m",
        ),
    ] = None,
    concurrency: Annotated[
        int, _load("Connections at once.", "--concurrency", "-c", min=1, max=100_000)
    ] = 16,
    duration: Annotated[
        str | None, _load("Of each run, such as 500ms or 2m. Default: 5s.", "--duration", "-d")
    ] = None,
    count: Annotated[
        int | None, _load("Stop after this many operations.", "--count", "-n", min=1)
    ] = None,
    processes: Annotated[int, _load("Generator processes.", min=1, max=256)] = 1,
    warmup: Annotated[
        int, _load("Uncounted operations of each connection.", min=0, max=100_000)
    ] = 0,
    timeout: Annotated[str, _load("For one operation.")] = "10s",
    pid: Annotated[
        int | None, _load("Report the CPU of this process and its children.", min=1, max=2**22)
    ] = None,
    tls: Annotated[list[str] | None, _tls("Versions to offer. Default: 1.2,1.3.")] = None,
    suites: Annotated[list[str] | None, _tls("Cipher suites, by IANA, Go or OpenSSL name.")] = None,
    groups: Annotated[str, _tls("Key exchanges, such as X25519MLKEM768,X25519,P-256.")] = "",
    sweep: Annotated[bool, _tls("Measure each version and suite by itself.", "--sweep")] = False,
    alpn: Annotated[str, _tls("Protocols to offer: h2, http/1.1, both, or none.")] = "http/1.1",
    ca_file: Annotated[Path | None, _tls("Trust these CAs, not the system's.")] = None,
    insecure: Annotated[bool, _tls("Accept any certificate.", "--insecure", "-k")] = False,
    server_name: Annotated[str | None, _tls("The name to send and to verify.")] = None,
    cert_file: Annotated[Path | None, _tls("A client certificate.")] = None,
    key_file: Annotated[Path | None, _tls("Its key, if not in the same file.")] = None,
    token: Annotated[
        str | None, _http(f"A bearer token. `ps` shows it: prefer a file or ${TOKEN_VARIABLE}.")
    ] = None,
    token_file: Annotated[Path | None, _http("A file that holds the bearer token.")] = None,
    header: Annotated[
        list[str] | None, _http("'Name: value'; repeatable.", "--header", "-H")
    ] = None,
    streams: Annotated[int, _http("In flight on each HTTP/2 connection.", min=1, max=10_000)] = 1,
    expect_status: Annotated[int | None, _http("Default: any 2xx.", min=200, max=599)] = None,
    expect_body: Annotated[Path | None, _http("A file that every body must equal.")] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Measure the handshake and request throughput and latency of a TLS server."""
    from gateway.bench import report
    from gateway.bench.context import can_offer
    from gateway.bench.series import run_series

    target, modes = planning.parse_target(url), _modes(mode)
    if (token or token_file or header or expect_status or expect_body) and not any(
        each.sends_requests for each in modes
    ):
        raise UsageError("this mode sends no request; add --mode connect or --mode keepalive")
    if key_file and not cert_file:
        raise UsageError("--key-file needs --cert-file")
    if insecure and ca_file:
        raise UsageError("--insecure would ignore --ca-file; give one of them")
    base = TlsOffer(
        groups=_parsed("--groups", parse_groups, groups),
        alpn=_protocols(alpn),
        server_name=server_name and _parsed("--server-name", _host_name, server_name),
        ca_file=ca_file,
        insecure=insecure,
        cert_file=cert_file,
        key_file=key_file,
    )
    if streams > 1 and not ("h2" in base.alpn and Mode.KEEPALIVE in modes):
        raise UsageError("--streams needs --alpn h2 and --mode keepalive")
    versions = [_parsed("--tls", parse_version, each) for each in _split(tls)]
    chosen = _parsed("--suites", parse_suites, ",".join(suites or ()))
    if sweep:
        pairs = planning.sweep(base, versions, chosen)
        offers = [offer for offer in pairs if chosen or can_offer(offer.suites[0])]
    else:
        offers = [planning.one_offer(base, versions, chosen)]
    seconds = _seconds("--duration", duration) if duration else None if count else DEFAULT_SECONDS
    headers = _headers(header or [], token, token_file)
    body = _read("--expect-body", expect_body) if expect_body else None
    plans = [
        LoadPlan(
            target,
            each,
            offer,
            headers=headers,
            expect_status=expect_status,
            expect_body=body,
            concurrency=concurrency,
            streams=streams if each is Mode.KEEPALIVE else 1,
            processes=processes,
            duration=seconds,
            count=count,
            warmup=warmup,
            timeout=_seconds("--timeout", timeout),
        )
        for each in modes
        for offer in offers
    ]

    outcomes = run_series(plans, pid)
    refused = [each for each in outcomes if isinstance(each, report.FailedOffer)]
    if output is Format.JSON:
        print_json({"url": str(target), "runs": [report.as_json(each) for each in outcomes]})
    elif len(refused) < len(outcomes):
        print(report.as_text(outcomes))
    if len(refused) == len(outcomes) or (refused and not sweep):
        raise CommandError(f"no handshake with {target.authority}: {refused[0].cause}")
    if any(each.tally.failed for each in outcomes if not isinstance(each, report.FailedOffer)):
        raise typer.Exit(1)


def _split(values: list[str] | None) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]


def _parsed(flag: str, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None


def _modes(values: list[str] | None) -> list[Mode]:
    names = [name.lower().replace("-", "") for name in _split(values)] or [Mode.HANDSHAKE.value]
    if unknown := [name for name in names if name not in (*Mode, "all")]:
        raise UsageError(f"--mode: {unknown[0]!r} is not one of {', '.join(Mode)} or all")
    return list(Mode) if "all" in names else [Mode(name) for name in dict.fromkeys(names)]


def _protocols(text: str) -> tuple[str, ...]:
    names = _split([text.lower()])
    if names == ["none"]:
        return ()
    if not set(names) <= {"h2", "http/1.1"}:
        raise UsageError("--alpn takes h2, http/1.1, both with a comma between them, or none")
    return tuple(dict.fromkeys(names))


def _host_name(name: str) -> str:
    if not re.fullmatch(r"[\w:][\w.:-]{0,252}", name):
        raise ValueError(f"{name!r} is not a host name or an address")
    return name.encode("idna").decode()


def _seconds(flag: str, text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError:
        seconds = 0
    if not 0 < seconds <= LONGEST_SECONDS:
        raise UsageError(
            f"{flag} takes a time above zero and up to 24h, such as 500ms, 10s or 1m30s"
        )
    return seconds


def _headers(lines: list[str], token: str | None, token_file: Path | None) -> tuple[Header, ...]:
    headers = tuple(map(planning.parse_header, lines))
    has_own = any(name.lower() == b"authorization" for name, _ in headers)
    if has_own + (token is not None) + (token_file is not None) > 1:
        raise UsageError("give only one of --token, --token-file and an Authorization header")
    if token_file:
        token = _read("--token-file", token_file).decode("utf-8-sig", "replace")
    elif token is None and not has_own:
        token = os.environ.get(TOKEN_VARIABLE) or None
    return headers if token is None else (planning.bearer(token), *headers)


def _read(flag: str, path: Path) -> bytes:
    # The path stays out of the message: it might be a token given to the wrong flag.
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise UsageError(f"cannot read the file given to {flag}: {error.strerror}") from None
    if len(content) > LARGEST_FILE:
        raise UsageError(f"the file given to {flag} is larger than {LARGEST_FILE >> 20} MiB")
    return content
