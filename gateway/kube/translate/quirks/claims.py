"""The source of a PersistentVolumeClaim, which a current server holds in two fields."""

from gateway.kube.codec.documents import Object, child, ensure

AS_TODAY_FROM = 24  # the minor release that has `dataSourceRef` by default


def keep_source(claim: Object, stored: Object) -> None:
    """After a patch that removes `dataSource`, a current server fills it in again from its twin."""
    if source := child(stored, "spec", "dataSource"):
        ensure(claim, "spec").setdefault("dataSource", source)
