"""The gateway's serving certificate. Pods trust only the cluster's CA, so the member must sign it.

Up to 1.21 a member signs any approved v1beta1 request. Later ones sign a server's certificate only
as `kubernetes.io/kubelet-serving`, which demands a node's subject. That gives no rights of a node:
the certificate is for server authentication alone, and names only the gateway's Service.
"""

import asyncio
import base64
import contextlib
import ipaddress
import time
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from gateway.config.files import Files
from gateway.errors import CommandError
from gateway.install.manifests import file_of
from gateway.install.member.manifests import HOST_NAME
from gateway.install.rights import Right
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api, cluster_of
from gateway.karmada.model.objects import Json
from gateway.kube.api.versions import Release
from gateway.kube.codec.documents import child, elements
from gateway.kube.translate.rules.in_cluster import NAME
from gateway.tls import certificates
from gateway.tls.certificates import KeyPair
from gateway.tls.trust import Purpose, is_trusted

POLL_SECONDS = 0.2
LEAST_NOTICE = timedelta(days=30)

_GROUP = "certificates.k8s.io"
_NODE_SIGNER = "kubernetes.io/kubelet-serving"
_PUBLIC = "/api/v1/namespaces/kube-public"  # its service account has no rights


def _signs_anything(release: Release) -> bool:
    return release < (1, 22)


def rights_to_request(release: Release) -> list[Right]:
    resource = "certificatesigningrequests"
    rights = [Right(verb, _GROUP, resource) for verb in ("create", "get", "delete")]
    rights.append(Right("update", _GROUP, f"{resource}/approval"))
    if release >= (1, 18):
        signer = "kubernetes.io/legacy-unknown" if _signs_anything(release) else _NODE_SIGNER
        rights.append(Right("approve", _GROUP, "signers", name=signer))
    return rights


def renew_from(pair: KeyPair) -> datetime:
    start, end = pair.leaf.not_valid_before_utc, pair.leaf.not_valid_after_utc
    return end - max((end - start) / 3, LEAST_NOTICE)


def fault_of(pair: KeyPair, address: str, trust: bytes) -> str:
    """Why pods would refuse it. Empty if they would not."""
    state, reason = certificates.lifetime_state(pair.leaf)
    if state in ("expired", "notYetValid"):
        return f"it {reason}"
    if address not in certificates.alternative_names(pair.leaf):
        return f"it is not for the IP address {address}"
    if not is_trusted(certificates.parse_certificates(pair.chain.decode()), trust, Purpose.SERVER):
        return "it is not a server's certificate from the CA that the member's pods trust"
    return ""


def stored_pair(secret: Json | None) -> KeyPair | None:
    with contextlib.suppress(ValueError):
        texts = (file_of(secret, name).decode() for name in ("tls.crt", "tls.key"))
        return certificates.parse_key_pair(*texts)
    return None


async def pods_trust(api: Api) -> bytes:
    """The CAs that pods get. A kubeconfig's may be those of a proxy, so they come last."""
    with contextlib.suppress(ValueError):
        return certificates.parse_trust(await _published_ca(api))
    tls = cluster_of(api.context()).tls
    if trust := Files().load(certificates.parse_trust, tls.ca_file) if tls.ca_file else tls.ca_data:
        return trust
    raise CommandError(
        "the member publishes no CA for its pods, and the kubeconfig names none; "
        "give the cluster's CA there as certificate-authority"
    )


async def _published_ca(api: Api) -> str:
    try:
        if published := await api.find(f"{_PUBLIC}/configmaps/kube-root-ca.crt"):
            return str(child(published, "data").get("ca.crt", ""))
        query = {"fieldSelector": "type=kubernetes.io/service-account-token"}
        async for token in api.items(f"{_PUBLIC}/secrets", query):
            if ca := file_of(token, "ca.crt"):
                return ca.decode()
    except ApiError as error:
        if error.status != 403:
            raise
    return ""


class NotSigned(Exception):
    """Its text says why."""


async def request(api: Api, release: Release, address: str, seconds: float) -> KeyPair:
    """Makes a key, and has the member sign it. Raises NotSigned."""
    key = ec.generate_private_key(ec.SECP256R1())
    version = f"{_GROUP}/{'v1beta1' if _signs_anything(release) else 'v1'}"
    spec = {
        "request": base64.b64encode(_signing_request(key, release, address)).decode(),
        "usages": ["digital signature", "key encipherment", "server auth"],
        **({} if _signs_anything(release) else {"signerName": _NODE_SIGNER}),
    }
    collection = f"/apis/{version}/certificatesigningrequests"
    try:
        body = {"metadata": {"generateName": f"{NAME}-"}, "spec": spec}
        created = await api.request("POST", collection, body)
        path = f"{collection}/{created['metadata']['name']}"
        try:
            approval = {"type": "Approved", "status": "True", "reason": "SkewgateMemberInstall"}
            approved = created | {"status": {"conditions": [approval]}}
            await api.request("PUT", f"{path}/approval", approved)
            chain = await _signed(api, path, seconds)
        finally:
            with contextlib.suppress(ApiError):  # the member clears old requests away too
                await api.request("DELETE", path)
        return certificates.parse_key_pair(chain, certificates.key_to_pem(key).decode())
    except ApiError as error:
        if not error.status:
            raise
        raise NotSigned(str(error)) from None
    except ValueError as error:
        raise NotSigned(f"its signer's answer is unusable: {error}") from None


def _signing_request(key: ec.EllipticCurvePrivateKey, release: Release, address: str) -> bytes:
    subject = {NameOID.COMMON_NAME: HOST_NAME}
    if not _signs_anything(release):
        subject = {
            NameOID.ORGANIZATION_NAME: "system:nodes",
            NameOID.COMMON_NAME: f"system:node:{HOST_NAME}",
        }
    names = [x509.DNSName(HOST_NAME), x509.IPAddress(ipaddress.ip_address(address))]
    return (
        x509.CertificateSigningRequestBuilder()
        .subject_name(x509.Name([x509.NameAttribute(*each) for each in subject.items()]))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )


async def _signed(api: Api, path: str, seconds: float) -> str:
    deadline = time.monotonic() + seconds
    while True:
        status = child(await api.request("GET", path), "status")
        if status.get("certificate"):
            return base64.b64decode(status["certificate"]).decode()
        for condition in elements(status, "conditions"):
            if condition.get("type") in ("Denied", "Failed"):
                why = condition.get("message") or condition.get("reason")
                raise NotSigned(f"the request is {condition['type']}: {why}")
        if time.monotonic() >= deadline:
            raise NotSigned(
                f"nothing signed the approved request in {seconds:g}s, as happens when "
                "kube-controller-manager lacks --cluster-signing-key-file"
            )
        await asyncio.sleep(POLL_SECONDS)
