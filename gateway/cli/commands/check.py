import sys
from typing import Annotated

import typer

from gateway.cli import source as options
from gateway.cli.output import Format, FormatOption, print_json

SchemaOption = Annotated[
    bool, typer.Option("--schema", help="Print the config's JSON Schema instead, for editors.")
]


def register(app: typer.Typer) -> None:
    app.command()(check)


def check(
    config: options.ConfigOption = None,
    kubeconfig: options.KubeconfigOption = None,
    listen: options.ListenOption = None,
    admin: options.AdminOption = None,
    state_dir: options.StateDirOption = None,
    output: FormatOption = Format.TEXT,
    schema: SchemaOption = False,
) -> None:
    """Validate a configuration and print the settings in effect, without secrets.

    It reads the files that the configuration names, and connects to nothing.
    """
    from gateway.config.describe import effective_settings, json_schema, to_yaml
    from gateway.config.files import Files
    from gateway.config.problems import ConfigError, Problem
    from gateway.credentials.kubeconfig import read_kubeconfig
    from gateway.runtime.planner import given_certificates

    if schema:
        print_json(json_schema())
        return
    files = Files()
    loaded = options.choose_source(config, kubeconfig, listen, admin, state_dir)(files)
    # `serve` waits for these, unready, since cert-manager may be about to write them.
    unusable = [
        loaded.locate(Problem(("listeners", index, "tls"), fault))
        for index, listener in enumerate(loaded.config.listeners)
        for fault in given_certificates(listener.tls, files)[1]
    ]
    unusable += dict.fromkeys(each for found in loaded.rejected.values() for each in found)
    if unusable:
        raise ConfigError(unusable)

    warnings = list(loaded.warnings)
    if karmada := loaded.config.karmada:
        try:
            read_kubeconfig(karmada.kubeconfig, files).context(karmada.context)
        except ConfigError as error:  # `serve` goes on without Karmada, and keeps trying
            warnings.append(loaded.locate(Problem(("karmada", "kubeconfig"), str(error))))
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    settings = effective_settings(loaded.config)
    if output is Format.JSON:
        print_json(settings)
    else:
        print(to_yaml(settings), end="")
