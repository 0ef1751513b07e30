"""The gateway's CA in a Secret of the host cluster, as the chart and the sidecar mount it.

    tls.key    signs
    ROLE.key   during a rotation: the next CA's key, or the previous one's
    tls.crt    the certificates of these, the signing one first

Each step is one write, and is refused if the Secret has changed since it was read.
"""

import asyncio
import base64

from gateway.config.files import Files
from gateway.config.karmada import Karmada
from gateway.errors import CommandError
from gateway.karmada.client.api import Api
from gateway.karmada.model import bundles
from gateway.karmada.model.objects import Json, SecretRef
from gateway.tls.authority import Authority
from gateway.tls.certificates import key_to_pem, to_pem
from gateway.tls.rotation import Authorities, Role, RotationStep

_KEY_FILES: dict[Role, str] = {"signing": "tls.key", "next": "next.key", "previous": "previous.key"}


class CaSecret:
    """Making one reads the Secret."""

    def __init__(self, host: Karmada, ref: SecretRef) -> None:
        self.published = f"tls.crt in the Secret {ref}"
        self._host = host
        self._ref = ref
        secret = self._request("GET")
        self._metadata = secret["metadata"]
        data = {key: base64.b64decode(value) for key, value in (secret.get("data") or {}).items()}
        try:
            self._bundle = data["tls.crt"]
            self._authorities = {
                role: Authority.parse(self._bundle.decode(), data[file].decode())
                for role, file in _KEY_FILES.items()
                if file in data or role == "signing"
            }
        except (KeyError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise CommandError(f"the Secret {ref} holds no usable CA: {cause}") from None

    def authorities(self) -> Authorities:
        return self._authorities

    def rotate(self, step: RotationStep) -> None:
        before, after = self._authorities, step(self._authorities)
        if after == before:
            return
        trusted = [each.certificate for each in after.values()]
        # Other certificates, such as the old CA's chain, stay until that CA is dropped.
        if len(after) >= len(before):
            trusted += [each for each in bundles.read(self._bundle).values() if each not in trusted]
        self._write(to_pem(trusted), after)

    def _write(self, bundle: bytes, authorities: Authorities) -> None:
        if "cert-manager.io/certificate-name" in (self._metadata.get("annotations") or {}):
            raise CommandError(
                f"cert-manager writes the Secret {self._ref}, and would undo this; turn "
                "ca.certManager.enabled off, and remove the Secret's cert-manager.io annotations"
            )
        files = {_KEY_FILES[role]: key_to_pem(each.key) for role, each in authorities.items()}
        encoded = {
            k: base64.b64encode(v).decode() for k, v in (files | {"tls.crt": bundle}).items()
        }
        patch = {
            "metadata": {"resourceVersion": self._metadata["resourceVersion"]},
            "data": dict.fromkeys(_KEY_FILES.values()) | encoded,
        }
        self._request("PATCH", patch)

    def _request(self, method: str, body: Json | None = None) -> Json:
        async def request() -> Json:
            async with Api(self._host, Files(), "the host cluster") as api:
                return await api.request(method, self._ref.path, body)

        return asyncio.run(request())
