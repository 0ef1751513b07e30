"""The gateway's CA in a Secret of the host cluster, as the chart and the sidecar mount it.

    tls.key       signs
    next.key      during a rotation: trusted, and not yet signing
    previous.key  during a rotation: still trusted, and no longer signing
    tls.crt       the certificates of all three, the signing one first

Each step is one write, and is refused if the Secret has changed since it was read.
"""

import asyncio
import base64

from gateway.config.files import Files
from gateway.config.karmada import Karmada
from gateway.errors import CommandError, UsageError
from gateway.karmada.client.api import Api
from gateway.karmada.model import bundles
from gateway.karmada.model.objects import Json, SecretRef
from gateway.tls.authority import Authority
from gateway.tls.certificates import key_to_pem, to_pem
from gateway.tls.rotation import NO_NEW_CA, NOT_SWITCHED, UNFINISHED

_KEY_FILES = {"signing": "tls.key", "next": "next.key", "previous": "previous.key"}


class CaSecret:
    """It has the same steps as the state folder. Making one reads the Secret."""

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

    def authorities(self) -> dict[str, Authority]:
        """The CAs that are trusted, by role: signing, next and previous."""
        return self._authorities

    def publish_next(self) -> None:
        if "previous" in self._authorities:
            raise UsageError(UNFINISHED)
        if "next" not in self._authorities:
            new = Authority.create()
            bundle = bundles.append(self._bundle, new.certificate)
            self._write(bundle, self._authorities | {"next": new})

    def switch(self) -> None:
        if new := self._authorities.get("next"):
            others = [c for c in bundles.read(self._bundle).values() if c != new.certificate]
            roles = {"signing": new, "previous": self._authorities["signing"]}
            self._write(to_pem([new.certificate, *others]), roles)
        elif "previous" not in self._authorities:
            raise UsageError(NO_NEW_CA)

    def drop_previous(self) -> None:
        if "next" in self._authorities:
            raise UsageError(NOT_SWITCHED)
        if "previous" in self._authorities:
            signing = self._authorities["signing"]
            self._write(to_pem([signing.certificate]), {"signing": signing})

    def _write(self, bundle: bytes, authorities: dict[str, Authority]) -> None:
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
