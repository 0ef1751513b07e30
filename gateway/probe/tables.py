"""A probe's report, for a terminal. Whatever a server said goes in as text, never as markup."""

import textwrap
from collections.abc import Iterator

import yaml
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from gateway.probe.report import Report
from gateway.text import printable

_CLIENT_CERTIFICATE = {
    "notAsked": "not asked for",
    "optional": "asked for, not required",
    "required": "required",
}


class _EntryDumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if data.startswith("-----BEGIN") else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_EntryDumper.add_representer(str, _EntryDumper.represent_str)


def print_report(console: Console, report: Report) -> None:
    for endpoint in (report, *report["otherEndpoints"]):
        title = f"{report['name']}  {endpoint['server'] or ''}"
        console.print(_text(title, "bold"), soft_wrap=True)
        if not endpoint["error"]:
            table = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
            for label, value in _rows(endpoint):
                table.add_row(_text(f"  {label}", "dim"), value)
            console.print(table, "")
        for verdict in filter(None, (endpoint["verdict"], endpoint["readiness"])):
            console.print(_text(f"{verdict}.", "bold"), soft_wrap=True)
        console.print()

    if report["entry"]:
        # Straight to the file, since a wrapped line would not paste.
        console.file.write(_entry_as_yaml(report) + "\n")
    else:
        for note in report["notes"]:
            console.print(_text(f"No cluster entry works: {note}.", "red"), soft_wrap=True)


def _entry_as_yaml(report: Report) -> str:
    comments = ["The strictest cluster entry that works.", *map(printable, report["notes"])]
    lines = [
        f"# {line}\n"
        for comment in comments
        for line in textwrap.wrap(comment, 98, break_long_words=False, break_on_hyphens=False)
    ]
    entry = yaml.dump([report["entry"]], Dumper=_EntryDumper, sort_keys=False, width=4096)
    return "".join(lines) + "clusters:\n" + textwrap.indent(entry, "  ")


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _outcome(good: str, fault: str | None) -> Text:
    return _text(f"no: {fault}", "red") if fault else _text(good, "green")


def _rows(endpoint: Report) -> Iterator[tuple[str, Text]]:
    for version, offer in reversed(endpoint["offers"].items()):
        yield from _offer_rows(f"TLS {version}", offer)
    if endpoint["verifies"] is not None:
        yield "ALPN", _text(", ".join(endpoint["alpn"]) or "none")
        for number, each in enumerate(endpoint["chain"], 1):
            yield f"Certificate {number}", _text(f"{each['subject']}, from {each['issuer']}")
            if each["names"] or number == 1:
                yield "", _text(f"names: {', '.join(each['names']) or 'none'}")
            yield "", _text(f"{each['key']} key, {each['signature']} signature")
            yield "", _text(each["reason"], "" if each["state"] == "valid" else "red")
        yield "Verifies", _outcome("yes", endpoint["verifyError"])
        yield "Client certificate", _text(_CLIENT_CERTIFICATE[endpoint["clientCertificate"]])
        unknown = f"unknown: {endpoint['kubernetesVersionError']}"
        yield "Kubernetes", _text(endpoint["kubernetesVersion"] or unknown)
    same = endpoint["connectError"] and endpoint["connectError"] == endpoint["verifyError"]
    fault = "its chain does not verify" if same else endpoint["connectError"]
    yield "Connects as given", _outcome("yes", fault)


def _offer_rows(label: str, offer: Report) -> Iterator[tuple[str, Text]]:
    if offer["result"] == "refused":
        yield label, _text(f"refused: {offer['reason']}", "dim")
    elif offer["result"] == "noAnswer":
        yield label, _text("no answer in time", "yellow")
    else:
        rest = "" if offer["complete"] else "; it stopped answering, so it may have more suites"
        yield label, _text(f"accepted{rest}", "green")
    for name in offer["suites"]:
        if name not in offer["cannotOffer"]:
            yield "", _text(name)
    if offer["cannotOffer"]:
        yield "", _text("accepted, but this machine's OpenSSL cannot offer:", "yellow")
        yield from (("", _text(name)) for name in offer["cannotOffer"])
