"""Patching a Cluster and its Secret, for real or as a dry run, and showing what changed."""

import difflib
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from gateway.errors import CommandError
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api
from gateway.karmada.model import bundles
from gateway.karmada.model.annotations import ADDED_CAS, ENROLL_LABEL
from gateway.karmada.model.objects import ClusterObject, Json, Trust
from gateway.kube.codec.patches import merge_patch
from gateway.text import hide_password, printable
from gateway.tls.certificates import subject

T = TypeVar("T", ClusterObject, Trust)

ATTEMPTS = 8  # Karmada writes a Cluster's status all the time


class Editor(Generic[T]):
    def __init__(
        self, api: Api, title: str, path: str, reduce: Callable[[Json], T], *, dry_run: bool
    ) -> None:
        self._api = api
        self._title = title
        self._path = path
        self._reduce: Callable[[Json], T] = reduce
        self._dry_run = dry_run
        self._first: Json = {}
        self._latest: Json = {}

    async def read(self) -> T:
        if not (self._dry_run and self._latest):
            self._latest = await self._api.request("GET", self._path)
            self._first = self._first or self._latest
        return self._reduce(self._latest)

    async def change(self, patch_for: Callable[[T], Json]) -> bool:
        """Whether there was anything to change. Never writes over an edit that it has not seen."""
        for _ in range(ATTEMPTS):
            patch = patch_for(await self.read())
            if not patch or self._dry_run:
                self._latest = merge_patch(self._latest, patch)
                return bool(patch)
            seen = {"resourceVersion": self._latest["metadata"]["resourceVersion"]}
            patch["metadata"] = patch.get("metadata", {}) | seen
            try:
                self._latest = await self._api.request("PATCH", self._path, patch)
            except ApiError as error:
                if error.status != 409:
                    raise
            else:
                return True
        raise CommandError(f"{self._title} keeps changing; run this again")

    def diff(self) -> Iterator[str]:
        if self._first == self._latest:
            return iter(())
        before, after = (list(_lines(self._reduce(each))) for each in (self._first, self._latest))
        lines = difflib.unified_diff(before, after, self._title, self._title, n=99, lineterm="")
        return (printable(line) for line in lines if not line.startswith("@@"))


def _lines(reduced: ClusterObject | Trust) -> Iterator[str]:
    """From the reduced object, which has no token to show."""
    if isinstance(reduced, Trust):
        yield from (f"annotation {ADDED_CAS}: {digest}" for digest in sorted(reduced.added))
        for digest, certificate in bundles.read(reduced.bundle).items():
            yield f"caBundle: {subject(certificate)} (SHA-256 {digest[:16]})"
        return
    for name, value in sorted(reduced.annotations.items()):
        yield hide_password(f'annotation {name}: "{value}"')
    if reduced.enroll_label is not None:
        yield f'label {ENROLL_LABEL}: "{reduced.enroll_label}"'
    yield from (f'label {name}: "{value}"' for name, value in sorted(reduced.capabilities.items()))
    yield f"spec.apiEndpoint: {reduced.api_endpoint}"
    if reduced.proxy_url:
        yield hide_password(f"spec.proxyURL: {reduced.proxy_url}")
