import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli import source as options
from gateway.cli.output import Format, FormatOption, blaming, note, print_json
from gateway.errors import UsageError
from gateway.text import printable

if TYPE_CHECKING:
    from gateway.config.schema import Config


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="The gateway's own certificate authority.", no_args_is_help=True)
    group.command()(show)
    group.command()(rotate)
    app.add_typer(group, name="ca")


def _settings(config: Path | None, state_dir: Path | None) -> "Config":
    from gateway.config.files import Files, refuse_contents
    from gateway.config.schema import Config

    if config:
        return options.choose_source(config, None, state_dir=state_dir)(Files()).config
    with blaming("--state-dir"):
        refuse_contents(state_dir)
    return Config.model_validate({"stateDir": state_dir and str(state_dir)})


def show(
    config: options.ConfigOption = None,
    state_dir: options.StateDirOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Print the CA certificates that callers must trust, as PEM with a comment on each."""
    from cryptography import x509

    from gateway.config.files import Files
    from gateway.runtime.planner import open_authority
    from gateway.runtime.state import StateFolder
    from gateway.tls import certificates

    settings = _settings(config, state_dir)
    is_new = not os.path.lexists(settings.state_dir / "ca.key")
    signing = open_authority(settings, Files())
    if is_new and not settings.ca.cert_file:
        note(f"{settings.state_dir} had no CA, so a new one was made")
    own = {} if settings.ca.cert_file else StateFolder(settings.state_dir).authorities()
    roles = {each.certificate: role for role, each in (own or {"signing": signing}).items()}
    shown = [
        {
            "role": roles.get(each, "trusted"),
            "subject": certificates.subject(each),
            "notAfter": certificates.timestamp(each.not_valid_after_utc),
            "sha256": certificates.fingerprint(each),
            "pem": certificates.to_pem([each]).decode(),
        }
        for each in x509.load_pem_x509_certificates(signing.bundle)
    ]
    if output is Format.JSON:
        print_json({"file": str(settings.ca_cert_file), "certificates": shown})
        return
    for each in shown:
        print(printable(f"# {each['role']}: {each['subject']}, until {each['notAfter']}"))
        print(f"# SHA-256 {each['sha256']}\n{each['pem']}", end="")


def rotate(
    config: options.ConfigOption = None,
    state_dir: options.StateDirOption = None,
    switch: Annotated[
        bool, typer.Option("--switch", help="Once callers trust both: sign with the new CA.")
    ] = False,
    drop_old: Annotated[
        bool, typer.Option("--drop-old", help="After that: stop trusting the old CA.")
    ] = False,
) -> None:
    """Replace the CA without breaking trust.

    With no option, it publishes a new CA beside the old one.
    Each step can be repeated, and a running gateway follows by itself.
    """
    from gateway.runtime.state import StateFolder

    settings = _settings(config, state_dir)
    if settings.ca.cert_file:
        raise UsageError(
            "the CA is given as files, so rotate it there: add the new certificate to ca.certFile, "
            "have callers trust both, replace ca.keyFile, and then remove the old certificate"
        )
    state = StateFolder(settings.state_dir)
    if switch and drop_old:
        raise UsageError("give --switch now, and --drop-old later")
    if drop_old:
        state.drop_previous()
        print(f"{state.published} holds only the signing CA. Give it to callers once more.")
    elif switch:
        state.switch()
        print("The new CA signs. Issue callers' certificates again (`skewgate kubeconfig`),")
        print("then run this with --drop-old.")
    else:
        state.publish_next()
        print(f"{state.published} holds the old CA and a new one. Have every caller trust it")
        print("(`skewgate karmada enroll`, `skewgate kubeconfig`), then run this with --switch.")
