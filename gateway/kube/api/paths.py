"""The paths of the Kubernetes API."""

from urllib.parse import quote


def version_path(api_version: str) -> str:
    return f"apis/{api_version}" if "/" in api_version else f"api/{api_version}"


def collection_path(api_version: str, resource: str, namespace: str) -> str:
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"/{version_path(api_version)}{scope}/{resource}"


def without_query(target: bytes) -> bytes:
    return target.partition(b"?")[0]
