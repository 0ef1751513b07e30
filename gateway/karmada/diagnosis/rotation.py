"""Whether a step of a CA rotation would break an enrolled member."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from cryptography import x509

from gateway.errors import CommandError
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api
from gateway.karmada.client.members import controller_started, list_clusters, read_secret
from gateway.karmada.model import bundles, patches
from gateway.karmada.model.objects import ClusterObject, Trust
from gateway.karmada.model.problems import RESTART, awaits_restart
from gateway.tasks import map_concurrently

# A gateway that follows Karmada leaves this file in its state folder. It tells `ca rotate`, which
# may be given only the folder, that there are members to check.
KARMADA_MARK = "serves-karmada"


def mark_state_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # in a read-only folder, nothing rotates either
        (folder / KARMADA_MARK).touch(0o600)


async def check_members_trust(
    api: Api, signing: x509.Certificate, ours: Sequence[x509.Certificate]
) -> str | None:
    """Raises CommandError unless every enrolled member would accept what `signing` issues.

    `ours` are all of the gateway's CAs, by which members enrolled by hand are known.
    Returns what could not be checked, if anything.
    """
    try:
        clusters = await list_clusters(api)
    except ApiError as error:
        raise CommandError(f"the enrolled members cannot be checked: {error}") from None
    started = await controller_started(api)
    our_keys = [each.public_key() for each in ours]
    unreadable, lacking, stale = [], [], []

    async def check(cluster: ClusterObject) -> None:
        enrolled = cluster.mode or patches.points_at_gateway(cluster)
        if cluster.secret is None or cluster.insecure:
            return
        try:
            trust = Trust.of(await read_secret(api, cluster.secret))
        except ApiError:
            if enrolled:
                unreadable.append(cluster.name)
            return
        keys = [each.public_key() for each in bundles.read(trust.bundle).values()]
        if signing.public_key() not in keys:
            if enrolled or any(key in our_keys for key in keys):
                lacking.append(cluster.name)
        elif awaits_restart(cluster, trust, started):
            stale.append(cluster.name)

    await map_concurrently(check, clusters)
    reasons = []
    if names := " ".join(sorted(lacking)):
        fix = f"run `skewgate karmada enroll {names}`"
        reasons.append(f"the new CA is not in the caBundle of: {names}; {fix}")
    if names := " ".join(sorted(stale)):
        fix = f"run `{RESTART} karmada-controller-manager`"
        reasons.append(f"karmada-controller-manager still has the old caBundle of: {names}; {fix}")
    if names := " ".join(sorted(unreadable)):
        reasons.append(f"the Secrets of these cannot be read: {names}; check your rights")
    if reasons:
        raise CommandError("this would break enrolled members: " + "; and ".join(reasons))
    if started is None and any(patches.current_route(c) for c in clusters if not c.pulls):
        return (
            "karmada-controller-manager must have restarted since the new CA was enrolled. That "
            "was not checked, as its Lease is missing or cannot be read; "
            "config/karmada-rbac.yaml grants the right"
        )
    return None
