"""Restarting Karmada's components, whose watches keep the route and CA that they started with."""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime

from gateway.config.files import Files
from gateway.errors import CommandError
from gateway.install.manifests import object_path, title
from gateway.install.rollout import wait_until_ready
from gateway.karmada.client.api import Api
from gateway.karmada.client.members import controller_started, list_clusters
from gateway.karmada.diagnosis.doctor import Doctor
from gateway.karmada.model.objects import Json
from gateway.tasks import map_concurrently
from gateway.tls.certificates import timestamp

CONTROLLER_MANAGER = "karmada-controller-manager"
WATCHERS = (CONTROLLER_MANAGER, "karmada-search", "karmada-metrics-adapter")
ROLLOUT_SECONDS = 300


async def find_components(host: Api, namespace: str) -> dict[str, Json]:
    """The Deployment of each that runs, by its program: the chart and the operator rename them."""
    found: dict[str, Json] = {}
    async for listed in host.items(f"/apis/apps/v1/namespaces/{namespace}/deployments"):
        deployment: Json = listed | {"apiVersion": "apps/v1", "kind": "Deployment"}
        containers = deployment["spec"]["template"]["spec"]["containers"]
        programs = {word.rpartition("/")[2] for c in containers for word in c.get("command", ())}
        for name in {deployment["metadata"]["name"], *programs}.intersection(WATCHERS):
            if name in found:
                raise CommandError(
                    f"both {title(found[name])} and {title(deployment)} run {name}; "
                    "leave out --restart, and restart this Karmada's by hand"
                )
            found[name] = deployment
    if CONTROLLER_MANAGER not in found:
        raise CommandError(
            f"no Deployment of the namespace {namespace} in {host.peer} runs {CONTROLLER_MANAGER}; "
            "check --host-kubeconfig, or leave out --restart and restart it by hand"
        )
    return found


async def overdue(karmada: Api, names: Collection[str]) -> Sequence[str]:
    """The components that an earlier enrolment of these members is still waiting for."""
    doctor = Doctor(karmada, None, Files(), controller_started=await controller_started(karmada))
    enrolled = [each for each in await list_clusters(karmada) if each.mode and each.name in names]
    problems = (p for d in await map_concurrently(doctor.diagnose, enrolled) for p in d.problems)
    return WATCHERS if any(each.code == "restartNeeded" for each in problems) else ()


async def restart(host: Api, deployments: Sequence[Json], say: Callable[[str], None]) -> None:
    """As `kubectl rollout restart` and then `rollout status` do."""
    now = {"kubectl.kubernetes.io/restartedAt": timestamp(datetime.now(UTC))}
    for each in deployments:
        patch = {"spec": {"template": {"metadata": {"annotations": now}}}}
        await host.request("PATCH", object_path(each), patch)
        say(f"Restarting {title(each)}.")
    await wait_until_ready(host, deployments, ROLLOUT_SECONDS, say)
