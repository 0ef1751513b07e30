"""Waiting for Deployments, and saying what holds them up."""

import asyncio
import time
from collections.abc import Callable, Iterable

from gateway.errors import CommandError
from gateway.install.manifests import object_path, title
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api
from gateway.karmada.model.objects import Json
from gateway.kube.codec.documents import child, elements
from gateway.text import printable

POLL_SECONDS = 0.5


async def wait_until_ready(
    api: Api, manifests: Iterable[Json], seconds: float, say: Callable[[str], None]
) -> None:
    """For the Deployments among these, and says each change of state. Raises CommandError."""
    pending = {title(each): each for each in manifests if each["kind"] == "Deployment"}
    states: dict[str, str] = {}
    deadline = time.monotonic() + seconds
    while True:
        for name, manifest in list(pending.items()):
            live = await api.request("GET", object_path(manifest))
            if not (state := progress_of(live)):
                del pending[name]
                say(f"{name} is ready.")
                continue
            state = printable("; ".join([state, *await _hindrances(api, live)]))
            if states.get(name) != state:
                states[name] = state
                say(f"Waiting for {name}: {state}")
        if not pending:
            return
        if time.monotonic() >= deadline:
            lines = "".join(f"\n  {name}: {states[name]}" for name in pending)
            raise CommandError(
                f"not ready after {seconds:g}s. See the pods' events and logs, and run this again:"
                f"{lines}"
            )
        await asyncio.sleep(POLL_SECONDS)


def progress_of(deployment: Json) -> str:
    """Empty once every pod is of the current template, and available."""
    status, wanted = child(deployment, "status"), deployment["spec"]["replicas"]
    updated, available = status.get("updatedReplicas", 0), status.get("availableReplicas", 0)
    if status.get("observedGeneration", 0) < deployment["metadata"]["generation"]:
        return "its controller has not seen it yet"
    if updated < wanted:
        return f"{updated} of {wanted} new pods exist"
    if status.get("replicas", 0) > updated:
        return "old pods still run"
    return f"{available} of {wanted} pods are available" if available < updated else ""


async def list_pods(api: Api, namespace: str, labels: Json) -> list[Json]:
    query = {"labelSelector": ",".join(f"{key}={value}" for key, value in labels.items())}
    return [each async for each in api.items(f"/api/v1/namespaces/{namespace}/pods", query)]


async def _hindrances(api: Api, deployment: Json) -> list[str]:
    """Such as a quota, a full cluster, an image that cannot be pulled, or a crash."""
    labels = child(deployment, "spec", "selector", "matchLabels")
    try:
        pods = await list_pods(api, deployment["metadata"]["namespace"], labels)
    except ApiError as error:
        if error.status != 403:
            raise
        pods = []
    causes = [
        condition
        for each in (deployment, *pods)
        for condition in elements(child(each, "status"), "conditions")
        if (condition["type"], condition["status"])
        in (("ReplicaFailure", "True"), ("PodScheduled", "False"))
    ]
    for pod in pods:
        for container in elements(child(pod, "status"), "containerStatuses"):
            if waiting := child(container, "state", "waiting"):
                causes.append(child(container, "lastState", "terminated") or waiting)
            elif child(container, "state", "running") and not container["ready"]:
                causes.append({"reason": f"{pod['metadata']['name']} runs, but is not ready"})
    return sorted({_in_words(each) for each in causes})


def _in_words(cause: Json) -> str:
    """A crashed container's message is the end of its log, whose last line has the error."""
    last_line = cause.get("message", "").strip().rpartition("\n")[2][:300]
    return ": ".join(filter(None, (cause.get("reason"), last_line)))
