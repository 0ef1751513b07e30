"""The kinds that have a quirk."""

from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks import claims, namespaces, pods, secret_digests, services
from gateway.kube.translate.quirks.model import Quirk

_QUIRKS = {
    "Namespace": namespaces.QUIRK,
    "PersistentVolumeClaim": claims.QUIRK,
    "Pod": pods.QUIRK,
    "Secret": secret_digests.QUIRK,
    "Service": services.QUIRK,
}


def quirk_of(view: View) -> Quirk | None:
    quirk = _QUIRKS.get(view.kind.name)
    return quirk if quirk and quirk.affects(view) else None
