"""Which release a member runs."""

from gateway.config.files import Files
from gateway.karmada.client.direct import Inspection, inspect_member
from gateway.karmada.client.members import KarmadaMember, true_release
from gateway.kube.api.versions import Release


async def inspect(member: KarmadaMember, files: Files) -> Inspection:
    if member.settings is None:
        return Inspection(error=member.error)
    return await inspect_member(member.settings, files, member.token)


async def present_release(member: KarmadaMember, files: Files) -> Release | None:
    """By the member itself, or else by Karmada, whose record is old unless the member is Ready."""
    release, cluster = (await inspect(member, files)).release, member.cluster
    if release is None and cluster.ready == "True":
        return true_release(cluster.kubernetes_version, member.settings)
    return release
