"""CertificateSigningRequest: v1 requires a signer, the usages and each condition's status."""

import base64
from collections.abc import Iterator

from cryptography import x509
from cryptography.x509.oid import NameOID

from gateway.kube.codec.documents import Object, child, elements, numbered
from gateway.kube.translate.kinds.model import InvalidField, Kind, Representation, set_defaults

KUBELET_CLIENT = "kubernetes.io/kube-apiserver-client-kubelet"
KUBELET_SERVING = "kubernetes.io/kubelet-serving"
LEGACY_UNKNOWN = "kubernetes.io/legacy-unknown"
DEFAULT_USAGES = ("digital signature", "key encipherment")


def _default_signer(spec: Object) -> str:
    """A kubelet's request is recognised by its subject, its alternative names and its usages."""
    try:
        request = x509.load_pem_x509_csr(base64.b64decode(spec["request"]))
        groups = request.subject.get_attributes_for_oid(NameOID.ORGANIZATION_NAME)
        user = request.subject.get_attributes_for_oid(NameOID.COMMON_NAME)[-1].value
        name_types = {
            type(name)
            for extension in request.extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for name in extension.value
        }
        usages = set(spec["usages"])
    except Exception:  # the parser raises many types, and the member refuses such a request anyway
        return LEGACY_UNKNOWN
    if [each.value for each in groups] == ["system:nodes"] and str(user).startswith("system:node:"):
        if usages == {*DEFAULT_USAGES, "client auth"} and not name_types:
            return KUBELET_CLIENT
        if usages == {*DEFAULT_USAGES, "server auth"} and (
            set() < name_types <= {x509.DNSName, x509.IPAddress}
        ):
            return KUBELET_SERVING
    return LEGACY_UNKNOWN


def _fill_required(request: Object) -> None:
    spec = child(request, "spec")
    if "request" in spec:
        set_defaults(spec, usages=list(DEFAULT_USAGES))
        if not spec.get("signerName"):
            spec["signerName"] = _default_signer(spec)
    for condition in elements(child(request, "status"), "conditions"):
        set_defaults(condition, status="True")


def _check_v1(request: Object) -> Iterator[InvalidField]:
    spec = child(request, "spec")
    for name in ("signerName", "usages"):
        if "request" in spec and not spec.get(name):
            yield InvalidField(f"spec.{name}", "this API version requires it")
    # Before 1.19 a condition has no status, so "Approved: False" would approve the request.
    for index, condition in numbered(child(request, "status"), "conditions"):
        is_decision = condition.get("type") in ("Approved", "Denied", "Failed")
        if is_decision and condition.get("status") != "True":
            yield InvalidField(f"status.conditions[{index}].status", 'must be "True"')


V1 = Representation(
    ("certificates.k8s.io/v1",),
    check=_check_v1,
    fill_on_read=_fill_required,
    defaults={"status.conditions[].status": "True"},
)
V1BETA1 = Representation(("certificates.k8s.io/v1beta1",), fill_on_write=_fill_required)

KIND = Kind(
    "CertificateSigningRequest",
    "certificatesigningrequests",
    (V1, V1BETA1),
    subresources=("status", "approval"),
)
