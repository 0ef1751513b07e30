"""The source of a PersistentVolumeClaim, which a current server holds in two fields."""

from gateway.kube.codec.documents import Object, child, ensure
from gateway.kube.translate.quirks.model import Quirk, Sent

AS_TODAY_FROM = 24  # the minor release that has `dataSourceRef` by default


def _keep_source(claim: Object, stored: Object | None, sent: Sent) -> None:
    """After a patch that removes `dataSource`, a current server fills it in again from its twin."""
    if sent.verb == "patch" and (source := child(stored or {}, "spec", "dataSource")):
        ensure(claim, "spec").setdefault("dataSource", source)


QUIRK = Quirk(lambda view: view.facts.minor < AS_TODAY_FROM, _keep_source)
