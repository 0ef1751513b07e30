"""The little that kubectl needs from OpenAPI about an added version.

Up to 1.25, kubectl refuses `diff` and `--dry-run=server` for a kind unless the protobuf form of
/openapi/v2 has a PATCH operation for it that takes dryRun. Protobuf messages merge when they are
joined, so such operations can simply follow the member's document.

No definitions are added. Without one, kubectl makes its patches from its built-in types and leaves
validation to the server. With one copied from the member, it would refuse the very fields that
translation exists to carry.
"""

from collections.abc import Iterable

from gateway.kube.codec.documents import dump
from gateway.kube.codec.wire import text_field as field
from gateway.kube.translate.translation import Translation


def dry_run_operations(translations: Iterable[Translation]) -> bytes:
    """An openapi.v2.Document that has nothing but paths."""
    return field(8, *(field(2, _named_path(translation)) for translation in translations))


def _named_path(translation: Translation) -> bytes:
    group, _, version = translation.asked.partition("/")
    path = f"/apis/{translation.asked}/{translation.kind.resource}/{{name}}"
    kind = dump({"group": group, "version": version, "kind": translation.kind.name})

    query_parameter = field(3, field(2, b"query"), field(4, b"dryRun"))
    parameters = field(8, field(1, field(2, query_parameter)))
    extension = field(13, field(1, b"x-kubernetes-group-version-kind"), field(2, field(2, kind)))
    patch_operation = field(8, parameters, extension)
    return field(1, path.encode()) + field(2, patch_operation)
