"""The order of an install and of an uninstall.

The certificate names the Service's address, so the Service comes first. It is marked last, as
gateways point workloads at it from then on.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from gateway.errors import CommandError
from gateway.install import pods
from gateway.install.installation import Installation, refuse
from gateway.install.manifests import object_path, title, to_yaml
from gateway.install.member import certificate, dependents, manifests
from gateway.install.rights import Right
from gateway.install.rollout import wait_until_ready
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api
from gateway.karmada.model.objects import Json
from gateway.kube.api.versions import Release
from gateway.kube.codec.documents import child
from gateway.kube.translate.rules import in_cluster
from gateway.kube.translate.rules.in_cluster import ANNOTATION, NAMESPACE
from gateway.text import printable
from gateway.tls.certificates import KeyPair, timestamp

OWNER = "member"
OLDEST_RELEASE = (1, 16)
SIGNING_SECONDS = 30
MAX_NAMED = 20  # objects in one message


@dataclass(frozen=True)
class MemberOptions:
    image: str  # this and the pull secrets stay as they are installed, if they are empty
    pull_secrets: tuple[str, ...]
    given_pair: KeyPair | None
    renew: bool
    wait: bool
    seconds: float


class MemberInstaller:
    def __init__(self, api: Api, say: Callable[[str], None]) -> None:
        self._api, self._say = api, say
        self._installation = Installation(api, OWNER, say)

    async def as_yaml(self, options: MemberOptions) -> str:
        release = await self._release()
        workload = await self._deployment(release, options)
        return to_yaml(manifests.everything(release, workload), OWNER)

    async def install(self, options: MemberOptions) -> None:
        installation, release = self._installation, await self._release()
        namespace, service = manifests.namespace(release), manifests.service()
        workload = await self._deployment(release, options)
        trust = await certificate.pods_trust(self._api)
        pair = options.given_pair or (None if options.renew else await self._pair_to_keep(trust))
        rights = [] if pair else certificate.rights_to_request(release)
        obstacles = await installation.obstacles(manifests.everything(release, workload), rights)
        if (live := await self._installed(namespace)) and _is_being_deleted(live):
            obstacles.append(f"{title(namespace)} is still being deleted; wait until it is gone")
        refuse(obstacles)

        await installation.apply([namespace, service])
        address = (await self._api.request("GET", object_path(service)))["spec"]["clusterIP"]
        pair = await self._certified(pair, release, address, trust, options)
        rest = [manifests.secret(pair, trust), *manifests.supporting(release), workload]
        await installation.apply(rest)
        if options.wait:
            await wait_until_ready(self._api, rest, options.seconds, self._say)

        expires, renew_from = pair.leaf.not_valid_after_utc, certificate.renew_from(pair)
        marks = {
            in_cluster.CERTIFIED_ADDRESS: address,
            in_cluster.EXPIRES: timestamp(expires),
            in_cluster.RENEW_FROM: timestamp(renew_from),
        }
        await self._api.request("PATCH", object_path(service), {"metadata": {"annotations": marks}})
        self._say(
            f"The gateway is at {address}. Its certificate expires at {timestamp(expires)}: "
            f"to renew it, run this command again from {renew_from:%Y-%m-%d}, or with --renew."
        )
        if release.minor < in_cluster.SERVES_ALL_FROM:
            self._say(f'Next, write workloads through a gateway with {ANNOTATION}: "true".')
        else:
            self._say(f"This member serves every current version, so {ANNOTATION} changes nothing.")

    async def uninstall(self, *, force: bool) -> None:
        installation, release = self._installation, await self._release()
        namespace, *objects = manifests.everything(release, manifests.deployment(release))
        paths = () if force else dependents.collections(release).values()
        listing = [Right("list", _group_in(path), path.rpartition("/")[2]) for path in paths]
        obstacles = await installation.obstacles_to_removal([namespace, *objects])
        refuse([*obstacles, *await installation.missing_rights(listing)])
        if not any([await self._installed(each) for each in (namespace, *objects)]):
            self._say("The member has no gateway that `skewgate member install` made.")
            return
        if not force:
            await self._refuse_if_in_use(release)
        await installation.remove(objects)
        if (live := await self._installed(namespace)) and not _is_being_deleted(live):
            if other := await dependents.other_object_in(self._api, NAMESPACE, OWNER):
                self._say(f"{title(namespace)} stays, as it holds {printable(other)}.")
            else:
                await installation.remove([namespace])

    async def _release(self) -> Release:
        if await self._installation.is_karmada():  # which would copy the Namespace to every member
            raise CommandError(
                "--kubeconfig leads to karmada-apiserver, where no pod runs; give the member's own"
            )
        release = await self._installation.release()
        if release < OLDEST_RELEASE:
            raise CommandError(f"the member is {release.git_version}; this needs 1.16 or later")
        return release

    async def _installed(self, manifest: Json) -> Json | None:
        """None also if the user may not look, which the check of rights then names."""
        try:
            live = await self._installation.read(manifest)
        except ApiError as error:
            if error.status != 403:
                raise
            return None
        return live if live and self._installation.owns(live) else None

    async def _address(self) -> str | None:
        return child(await self._installed(manifests.service()) or {}, "spec").get("clusterIP")

    async def _deployment(self, release: Release, options: MemberOptions) -> Json:
        live = await self._installed(manifests.deployment(release))
        image, pull_secrets = pods.image_to_run(live, options.image, options.pull_secrets)
        return manifests.deployment(release, image, pull_secrets)

    async def _pair_to_keep(self, trust: bytes) -> KeyPair | None:
        pair = certificate.stored_pair(await self._installed(manifests.secret()))
        if pair is None or datetime.now(UTC) >= certificate.renew_from(pair):
            return None
        return None if certificate.fault_of(pair, await self._address() or "", trust) else pair

    async def _certified(
        self,
        pair: KeyPair | None,
        release: Release,
        address: str,
        trust: bytes,
        options: MemberOptions,
    ) -> KeyPair:
        """This pair or else a new one, if pods will accept it."""
        instead = (
            f"Have the cluster's CA issue a server certificate for the IP address {address}, "
            "and run this again with --cert-file and --key-file"
        )
        if pair is None:
            self._say(f"Asking the member to sign a certificate for {address}.")
            seconds = min(options.seconds, SIGNING_SECONDS)
            try:
                pair = await certificate.request(self._api, release, address, seconds)
            except certificate.NotSigned as error:
                why = printable(str(error))
                raise CommandError(f"the member does not sign: {why}. {instead}") from None
        if fault := certificate.fault_of(pair, address, trust):
            origin = "--cert-file" if options.given_pair else "the member's signer"
            raise CommandError(f"pods would refuse the certificate of {origin}: {fault}. {instead}")
        return pair

    async def _refuse_if_in_use(self, release: Release) -> None:
        found = await dependents.dependents(self._api, release, await self._address())
        if found:
            more = [f"and {len(found) - MAX_NAMED} more"] * (len(found) > MAX_NAMED)
            lines = "".join(f"\n  {printable(each)}" for each in (*found[:MAX_NAMED], *more))
            raise CommandError(
                f"nothing is removed, as these reach the API through the gateway:{lines}\n"
                f"Remove their annotation {ANNOTATION} through a gateway, or directly and then run "
                "`skewgate repair`, and let their pods be replaced. --force cuts them off."
            )


def _is_being_deleted(live: Json) -> bool:
    return bool(live["metadata"].get("deletionTimestamp"))


def _group_in(path: str) -> str:
    return path.split("/")[2] if path.startswith("/apis/") else ""
