"""The servers of a trial: a current one, an old member, and a gateway before that member."""

import json
from contextlib import closing, contextmanager

from tests.lab.gateway import COMMAND, Gateway
from tests.laws.endpoint import Endpoint
from tests.laws.kinds import KINDS
from tests.laws.parts import valid_parts

CURRENT = "1.34"
POLICIES = ("reject", "warn")


class Court:
    """For one value of `lossy`, with a namespace and connections of its own."""

    def __init__(self, current, member, gateway, lossy):
        namespace = member.new_namespace()
        self.current = Endpoint(current.url, current.ca_file, current.new_namespace())
        self.member = Endpoint(member.url, member.ca_file, namespace)
        self.gateway = Endpoint(gateway.url(lossy), gateway.ca_file, namespace)
        self.has_dry_run, self.has_apply = member.minor >= 13, member.minor >= 16
        # This release stores a gRPC probe whatever its gate says, and its kubelets ignore it.
        self.stores_unchecked = "grpc" if member.minor == 23 else None
        # The version in which the member holds each kind that the gateway offers.
        self.held_as = {
            name: next(filter(self.member.serves, kind.versions))
            for name, kind in KINDS.items()
            if self.gateway.serves(kind.versions[0])
        }

    def close(self):
        for endpoint in (self.current, self.member, self.gateway):
            endpoint.close()


@contextmanager
def open_courts(current, member, folder, executable=None):
    """A Court for each value of `lossy`. `executable` names another `skewgate` to judge."""
    clusters = [
        member.cluster(lossy, translate={"emulate": "current", "lossy": lossy})
        for lossy in POLICIES
    ]
    gateway = Gateway(folder, {"clusters": clusters})
    if executable:
        gateway.command[: len(COMMAND)] = [executable]
    courts = {}
    try:
        gateway.start()
        courts |= {lossy: Court(current, member, gateway, lossy) for lossy in POLICIES}
        yield courts
    finally:
        for court in courts.values():
            court.close()
        gateway.kill()


def parts_by_kind(current):
    """What each kind can say, by the word of a current server."""
    with closing(Endpoint(current.url, current.ca_file, current.new_namespace())) as endpoint:

        def parts_of(kind):
            target = f"{endpoint.collection(kind.versions[0])}?dryRun=All"
            return valid_parts(
                kind, lambda obj: endpoint.send("POST", target, json.dumps(obj)).body
            )

        return {name: parts_of(kind) for name, kind in KINDS.items()}
