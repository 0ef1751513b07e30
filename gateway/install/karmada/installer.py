"""`karmada install` and `uninstall`: every check first, then steps that can each be repeated.

The record in Karmada is made after the CA and before the pods' credentials, and is removed in the
opposite order. So wherever a run stopped, the next can tell that from a mixed-up kubeconfig.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from gateway.install import pods
from gateway.install.installation import Installation, refuse
from gateway.install.karmada import credentials, objects
from gateway.install.karmada.objects import CA_SECRET, GATEWAY, KUBECONFIG_SECRETS, OWNER
from gateway.install.karmada.record import CONFIG_MAP, Record, read_record
from gateway.install.manifests import file_of, helm_release_of, manifest, secret, title, to_yaml
from gateway.install.rights import Right
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api, cluster_of
from gateway.karmada.client.members import list_clusters
from gateway.karmada.model import patches
from gateway.karmada.model.objects import Json
from gateway.kube.api.versions import Release
from gateway.tls.authority import Authority
from gateway.tls.certificates import key_to_pem

OLDEST_HOST = (1, 21)  # for PodDisruptionBudget in policy/v1
_MEMBERS_NAMESPACE = "karmada-cluster"  # which Karmada may make only for its first member


@dataclass(frozen=True, slots=True)
class InstallOptions:
    """What is empty stays as it is installed."""

    namespace: str = ""
    image: str = ""
    pull_secrets: Sequence[str] = ()
    karmada_url: str = ""
    host_is_named: bool = True  # False: the host is just kubectl's current context
    host_release: Release | None = None


def render(options: InstallOptions, only: str | None = None) -> str:
    """The YAML for Karmada, for the host, or for both."""
    namespace = options.namespace or objects.SYSTEM_NAMESPACE
    image = options.image or pods.DEFAULT_IMAGE
    in_host = objects.in_host(namespace, image, options.pull_secrets, options.host_release)
    parts = {
        "karmada": ("karmada-apiserver", objects.in_karmada()),
        "host": ("the host cluster", [_ca_secret(namespace), *_kubeconfigs(namespace), *in_host]),
    }
    return "".join(
        f"# For {cluster}. `skewgate karmada install` then adds what is left out.\n"
        + to_yaml(manifests, OWNER)
        for part, (cluster, manifests) in parts.items()
        if only in (None, part)
    )


class Installer:
    def __init__(self, karmada: Api, host: Api, say: Callable[[str], None]) -> None:
        self._karmada = Installation(karmada, OWNER, lambda text: say(f"Karmada: {text}"))
        self._host = Installation(host, OWNER, lambda text: say(f"Host: {text}"))
        self._say = say

    async def check(self, asked: InstallOptions) -> InstallOptions:
        """Raises one CommandError for every obstacle. Returns the options with none left open."""
        in_karmada = await _or_failure(self._karmada_obstacles())
        try:
            record = await read_record(self._karmada.api)
        except ApiError:
            if not in_karmada:
                raise
            record = None
        namespace = _namespace(asked.namespace, record)
        refuse([*in_karmada, *await _or_failure(self._host_obstacles(namespace, asked))])
        refuse(await self._mismatches(namespace, record))

        deployment = await self._host.read(manifest("apps/v1", "Deployment", GATEWAY, namespace))
        image, pull_secrets = pods.image_to_run(deployment, asked.image, asked.pull_secrets)
        url = asked.karmada_url or await self._karmada_url(namespace)
        own_url = str(cluster_of(self._karmada.api.context()).server[0])
        release = await self._host.release()
        return InstallOptions(namespace, image, pull_secrets, url or own_url, host_release=release)

    async def install(self, options: InstallOptions, host_kubeconfig: str) -> list[Json]:
        """Takes what `check` returned, and returns the manifests to wait for."""
        namespace, server = options.namespace, options.karmada_url
        karmada, host = self._karmada, self._host
        changes = [await karmada.apply(_for_karmada())]
        await host.apply(objects.namespaces(namespace))

        new = Authority.create()
        files = {"tls.crt": new.bundle, "tls.key": key_to_pem(new.key)}
        ca = await host.create_once(_ca_secret(namespace, files))
        context = host.api.context()
        record = Record(
            namespace,
            file_of(ca, "tls.crt").decode(),
            ca["metadata"]["uid"],
            str(cluster_of(context).server[0]),
            context.name,
            host_kubeconfig,
        )
        changes.append(await karmada.apply([record.to_manifest()]))

        for account, name in KUBECONFIG_SECRETS.items():
            files = {"kubeconfig": await credentials.make_kubeconfig(karmada.api, account, server)}
            changes.append(await host.apply([secret(name, namespace, files)]))
        workloads = objects.in_host(
            namespace, options.image, options.pull_secrets, options.host_release
        )
        changes.append(await host.apply(workloads))
        if not any(changes):
            self._say("Nothing to change.")
        self._say(f"The pods run {options.image}, and reach Karmada at {server}.")
        return workloads

    async def uninstall(self, namespace: str) -> bool:
        """Whether anything was there. Namespaces stay, as others keep things in them."""
        in_karmada = [CONFIG_MAP, *objects.in_karmada()]
        found = await _or_failure(self._karmada.obstacles_to_removal(in_karmada))
        found += await _or_failure(self._enrolled_members())
        record = await read_record(self._karmada.api)
        namespace = _namespace(namespace, record)
        ca = _ca_secret(namespace)
        in_host = [*_kubeconfigs(namespace), *objects.in_host(namespace, pods.DEFAULT_IMAGE)]
        refuse([*found, *await _or_failure(self._host.obstacles_to_removal([ca, *in_host]))])
        refuse(await self._mismatches(namespace, record))
        steps = ((self._host, in_host), (self._karmada, in_karmada), (self._host, [ca]))
        return any([await cluster.remove(manifests) for cluster, manifests in steps])

    async def _karmada_obstacles(self) -> list[str]:
        if not await self._karmada.is_karmada():
            return ["--kubeconfig does not lead to karmada-apiserver: it serves no Clusters"]
        listing = Right("list", "cluster.karmada.io", "clusters")
        return await self._karmada.obstacles([*_for_karmada(), CONFIG_MAP], [listing])

    async def _host_obstacles(self, namespace: str, asked: InstallOptions) -> list[str]:
        host = self._host
        if await host.is_karmada():
            return [
                "the host's kubeconfig leads to karmada-apiserver, where no pod runs; name the "
                "cluster that runs Karmada with --host-kubeconfig or --host-context"
            ]
        if (release := await host.release()) < OLDEST_HOST:
            return [f"the host cluster runs {release.git_version}; it must run 1.21 or later"]
        ca = _ca_secret(namespace)
        wanted = [*objects.namespaces(namespace), *_kubeconfigs(namespace)]
        wanted += objects.in_host(namespace, pods.DEFAULT_IMAGE)
        needed = [Right("list", "", "services", namespace)]
        needed += [Right("list", "apps", "deployments", namespace)]
        needed += [Right("get", "", "secrets", namespace, CA_SECRET)]
        found = await host.obstacles(wanted, needed)
        try:
            if releases := await self._helm_releases(namespace):
                own = "upgrade that with Helm, or uninstall it and keep its CA's Secret"
                found = [each for each in found if "Helm release" not in each]
                found.append(f"the Helm release {min(releases)} runs a gateway there; {own}")
            found += _unusable_ca(await host.read(ca))
            found += await self._doubts_about_host(namespace, asked)
        except ApiError as error:
            if error.status != 403:  # which is among those found
                raise
        return found

    async def _helm_releases(self, namespace: str) -> set[str]:
        path = f"/apis/apps/v1/namespaces/{namespace}/deployments"
        gateways = self._host.api.items(path, {"labelSelector": "app.kubernetes.io/name=skewgate"})
        return {release async for each in gateways if (release := helm_release_of(each))}

    async def _doubts_about_host(self, namespace: str, asked: InstallOptions) -> list[str]:
        if credentials.server_in(await self._host.read(_kubeconfigs(namespace)[0])):
            return []
        urls = await credentials.apiserver_urls(self._host.api, namespace)
        if len(urls) > 1 and not asked.karmada_url:
            return [f"say with --karmada-url which of these is this Karmada: {', '.join(urls)}"]
        if not (urls or asked.host_is_named):
            return [
                f"the current context, {self._host.api.context().name}, has no karmada-apiserver "
                f"in the namespace {namespace}; give --host-kubeconfig, --host-context or "
                "--namespace"
            ]
        return []

    async def _karmada_url(self, namespace: str) -> str | None:
        installed = credentials.server_in(await self._host.read(_kubeconfigs(namespace)[0]))
        urls = await credentials.apiserver_urls(self._host.api, namespace)
        if not (installed or urls):
            self._say(
                f"Warning: the namespace {namespace} has no Service of karmada-apiserver. The pods "
                "will use the address in --kubeconfig, unless you give --karmada-url, and only "
                f"pods of {namespace} may call the gateway."
            )
        return installed or next(iter(urls), None)

    async def _mismatches(self, namespace: str, record: Record | None) -> list[str]:
        """Signs that this Karmada and this host cluster do not belong together."""
        ca = await self._host.read(_ca_secret(namespace))
        credential = await self._host.read(_kubeconfigs(namespace)[0])
        if record and not record.describes(ca):
            return [
                f"Karmada's gateway was installed at {record.host_server}, in {record.namespace}, "
                f"and its CA is not in the {title(_ca_secret(namespace))} here; name that cluster "
                f"and namespace, or restore the Secret. If it is lost, delete the "
                f"{title(CONFIG_MAP)} in Karmada"
            ]
        if not record and credential and self._host.owns(credential):
            return [
                "the gateway in this host cluster was installed for another Karmada; check "
                f"--kubeconfig. If that is right, delete the {title(credential)} in the host"
            ]
        url, clusters = objects.gateway_url(namespace), await list_clusters(self._karmada.api)
        if not ca and (names := [c.name for c in clusters if patches.current_route(c) == url]):
            return [
                f"{', '.join(names)} use a gateway at {url} and would refuse a new CA; restore "
                f"the {title(_ca_secret(namespace))} in the host cluster, or unenroll them"
            ]
        return []

    async def _enrolled_members(self) -> list[str]:
        names = [
            each.name
            for each in await list_clusters(self._karmada.api)
            if each.mode or each.enroll_label or patches.points_at_gateway(each)
        ]
        fix = "run `skewgate karmada unenroll --all --restart` first"
        return [f"members are enrolled: {', '.join(names)}; {fix}"] if names else []


async def _or_failure(check: Awaitable[list[str]]) -> list[str]:
    """One cluster's failure is named beside what the other lacks."""
    try:
        return await check
    except ApiError as error:
        return [str(error)]


def _namespace(asked: str, record: Record | None) -> str:
    return asked or (record.namespace if record else objects.SYSTEM_NAMESPACE)


def _for_karmada() -> list[Json]:
    namespaces = objects.namespaces(objects.SYSTEM_NAMESPACE, _MEMBERS_NAMESPACE)
    return [*namespaces, *objects.in_karmada()]


def _ca_secret(namespace: str, files: dict[str, bytes] | None = None) -> Json:
    return secret(CA_SECRET, namespace, files or {}, "kubernetes.io/tls")


def _kubeconfigs(namespace: str) -> list[Json]:
    """Their Secrets, still empty. The gateway's is the first."""
    return [secret(name, namespace, {}) for name in KUBECONFIG_SECRETS.values()]


def _unusable_ca(live: Json | None) -> list[str]:
    if live is None:
        return []
    try:
        Authority.parse(*(file_of(live, key).decode() for key in ("tls.crt", "tls.key")))
    except ValueError as error:
        return [f"in the host cluster, the {title(live)} holds no usable CA: {error}"]
    return []
