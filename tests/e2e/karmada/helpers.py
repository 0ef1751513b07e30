"""Waiting for the gateway, and looking at a member as Karmada would."""

import asyncio
import contextlib
import ssl

from gateway.config.karmada import Karmada
from tests.lab.client import client_context, request
from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import eventually


def answer(gateway, name, status, text=""):
    """Waits until the gateway answers so for this cluster."""

    def asked():
        reply = gateway.request(name, "GET", "/version")
        return reply.status == status and text in reply.text and reply

    return eventually(asked, what=f"{status} {text} from {name}")


def served(gateway, name):
    return answer(gateway, name, 200, "v1.16")


def settings(kubeconfig):
    return Karmada.model_validate({"kubeconfig": str(kubeconfig)})


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


@contextlib.asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


def state(karmada, name):
    cluster, secret = karmada.cluster(name), karmada.secret(name)
    notes = [each["metadata"].get("annotations", {}) for each in (cluster, secret)]
    return cluster["spec"], secret["data"], notes


def as_karmada(karmada, name):
    """What its cluster proxy does: TLS 1.3 to spec.apiEndpoint, trusting caBundle."""
    (ca_file := karmada.folder / "bundle.crt").write_bytes(karmada.bundle(name))
    context = client_context(ca_file, min_version=ssl.TLSVersion.TLSv1_3)
    url = karmada.cluster(name)["spec"]["apiEndpoint"].rstrip("/") + "/api/v1/namespaces"
    return request("GET", url, token=ADMIN_TOKEN, context=context)
