import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli import source as options
from gateway.cli.commands.karmada import options as karmada
from gateway.cli.output import Format, FormatOption, blaming, note, print_json
from gateway.errors import CommandError, UsageError
from gateway.text import printable

if TYPE_CHECKING:
    from gateway.config.schema import Config
    from gateway.tls.rotation import Authorities, CaStore

SecretOption = Annotated[
    str | None,
    typer.Option(
        "--secret",
        metavar="NAMESPACE/NAME",
        help="The CA is in this Secret of the host cluster, as for the chart and the sidecar.",
    ),
]
HostKubeconfig = Annotated[
    str,
    typer.Option(
        "--host-kubeconfig",
        metavar="FILE",
        envvar="KUBECONFIG",
        help="With --secret: for the cluster that holds it.",
    ),
]
HostContext = Annotated[
    str | None,
    typer.Option("--host-context", metavar="NAME", help="The context of that kubeconfig."),
]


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
    secret: SecretOption = None,
    host_kubeconfig: HostKubeconfig = "~/.kube/config",
    host_context: HostContext = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Print the CA certificates that callers must trust, as PEM with a comment on each."""
    from cryptography import x509

    from gateway.config.files import Files
    from gateway.runtime.planner import open_authority
    from gateway.runtime.state import StateFolder
    from gateway.tls import certificates

    if secret:
        store = _open_secret(secret, host_kubeconfig, host_context, state_dir)
        authorities, place = store.authorities(), {"secret": secret}
        bundle = authorities["signing"].bundle
    else:
        settings = _settings(config, state_dir)
        is_new = not os.path.lexists(settings.state_dir / "ca.key")
        signing = open_authority(settings, Files())
        if is_new and not settings.ca.cert_file:
            note(f"{settings.state_dir} had no CA, so a new one was made")
        own = {} if settings.ca.cert_file else StateFolder(settings.state_dir).authorities()
        authorities, place = own or {"signing": signing}, {"file": str(settings.ca_cert_file)}
        bundle = signing.bundle
    roles = {each.certificate: role for role, each in authorities.items()}
    shown = [
        {
            "role": roles.get(each, "trusted"),
            "subject": certificates.subject(each),
            "notAfter": certificates.timestamp(each.not_valid_after_utc),
            "sha256": certificates.fingerprint(each),
            "pem": certificates.to_pem([each]).decode(),
        }
        for each in x509.load_pem_x509_certificates(bundle)
    ]
    if output is Format.JSON:
        print_json({**place, "certificates": shown})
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
    force: Annotated[
        bool, typer.Option("--force", help="Go on even if that breaks an enrolled member, or may.")
    ] = False,
    kubeconfig: karmada.Kubeconfig = None,
    context: karmada.Context = None,
    secret: SecretOption = None,
    host_kubeconfig: HostKubeconfig = "~/.kube/config",
    host_context: HostContext = None,
) -> None:
    """Replace the CA without breaking trust.

    With no option, it publishes a new CA beside the old one.
    Each step can be repeated, and a running gateway follows by itself.
    """
    from gateway.karmada.diagnosis.rotation import KARMADA_MARK
    from gateway.runtime.state import StateFolder
    from gateway.tls import rotation

    if switch and drop_old:
        raise UsageError("give --switch now, and --drop-old later")
    settings = _settings(config, state_dir)
    store: CaStore
    if secret:
        store = _open_secret(secret, host_kubeconfig, host_context, state_dir)
    elif settings.ca.cert_file:
        raise UsageError(
            "the CA is given as files, so rotate it there: add the new certificate to ca.certFile, "
            "have callers trust both, replace ca.keyFile, and then remove the old certificate. "
            "If the files come from a Secret, name that with --secret"
        )
    else:
        store = StateFolder(settings.state_dir)

    if (switch or drop_old) and not force:
        authorities = store.authorities()
        if ("next" if switch else "previous") in authorities:  # else the step changes nothing
            # The chart and the sidecar are there for Karmada, so a Secret is always checked.
            has_served_karmada = switch and (settings.state_dir / KARMADA_MARK).exists()
            if kubeconfig or settings.karmada or secret or has_served_karmada:
                _check_members(settings, kubeconfig, context, authorities, must_know=switch)
            else:
                note("if members of Karmada are enrolled, give --kubeconfig to have them checked")
    if drop_old:
        store.rotate(rotation.drop_previous)
        print(f"{store.published} holds only the signing CA. Give it to callers once more.")
    elif switch:
        store.rotate(rotation.switch)
        print("The new CA signs. Issue callers' certificates again (`skewgate kubeconfig`),")
        print("then run this with --drop-old.")
    else:
        store.rotate(rotation.publish_next)
        print(f"{store.published} holds the old CA and a new one. Have every caller trust it")
        print("(`skewgate karmada enroll`, `skewgate kubeconfig`), then run this with --switch.")
    if secret:
        print("Pods see a changed Secret within about two minutes. Wait that long first.")


def _open_secret(
    secret: str, kubeconfig: str, context: str | None, state_dir: Path | None
) -> "CaStore":
    from gateway.karmada.enrolment.ca_secret import CaSecret
    from gateway.karmada.model.objects import SecretRef

    namespace, _, name = secret.partition("/")
    if not (namespace and name):
        raise UsageError("--secret takes NAMESPACE/NAME, such as karmada-system/skewgate-ca")
    if state_dir:
        raise UsageError("give either --secret or --state-dir")
    return CaSecret(karmada.kubeconfig_settings(kubeconfig, context), SecretRef(namespace, name))


def _check_members(
    settings: "Config",
    kubeconfig: str | None,
    context: str | None,
    authorities: "Authorities",
    *,
    must_know: bool,
) -> None:
    """With `must_know`, a part of the check that cannot be made is a refusal too."""
    from gateway.karmada.diagnosis.rotation import check_members_trust

    new = authorities.get("next") or authorities["signing"]
    ours = [each.certificate for each in authorities.values()]
    try:
        if not (kubeconfig or settings.karmada):
            raise CommandError(
                "members of Karmada may depend on this CA, and cannot be checked; give "
                "--kubeconfig, or a --config that has karmada.kubeconfig"
            )
        unchecked = karmada.run_with_api(
            karmada.karmada_settings(settings, kubeconfig, context),
            lambda api: check_members_trust(api, new.certificate, ours),
        )
        if unchecked and must_know:
            raise CommandError(unchecked)
    except CommandError as error:
        raise CommandError(f"{error}\nNothing is changed. --force skips this check.") from None
    if unchecked:
        note(unchecked)
