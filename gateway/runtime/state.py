"""The gateway's own CA, in its state folder.

    ca.key           signs
    ca.ROLE.key      during a rotation: the next CA, or the previous one
    ca.crt           the certificates of these, for callers to trust
    retired/         keys that are no longer trusted

Each key file holds its certificate too, and ca.crt is derived from them. Every step writes or
renames one whole file, so a kill at any point leaves a state that the same command resumes from.
"""

import contextlib
import dataclasses
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from gateway.config.files import read_text
from gateway.errors import CommandError, UsageError
from gateway.tls.authority import Authority
from gateway.tls.rotation import ROLES, Authorities, Role, RotationStep

LOCK_SECONDS = 5


class StateFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.published = folder / "ca.crt"
        self._current = folder / "ca.key"
        # In the order of writing: the signing key is copied before another takes its place.
        self._key_files: dict[Role, Path] = {
            "previous": folder / "ca.previous.key",
            "signing": self._current,
            "next": folder / "ca.next.key",
        }

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.published, *self._key_files.values()

    def authorities(self) -> Authorities:
        files = self._key_files.items()
        found = {role: self._read(path) for role, path in files if path.exists()}
        if found.get("previous") == found.get("signing"):
            found.pop("previous", None)  # a switch that was cut short
        return {role: found[role] for role in ROLES if role in found}

    def open(self, *, create: bool = True) -> Authority:
        """The signing CA. With `create`, one is made if the folder has no trace of one."""
        with self._locked(create=create):
            if create and not (self._current.exists() or self.published.exists()):
                self._write(self._current, Authority.create().to_pem())
            return self._open()

    def rotate(self, step: RotationStep) -> None:
        with self._locked():
            self._open()
            before = self.authorities()
            after = step(before)
            ended = before.keys() - after.keys()
            vacated = {before[role].certificate: self._key_files[role] for role in ended}
            for role, path in self._key_files.items():
                if role not in after or after[role] == before.get(role):
                    continue
                if source := vacated.pop(after[role].certificate, None):
                    source.replace(path)
                else:
                    self._write(path, after[role].to_pem())
            for certificate, path in vacated.items():
                (retired := self.folder / "retired").mkdir(mode=0o700, exist_ok=True)
                path.replace(retired / f"{certificate.serial_number:x}.key")
            self._open()

    def _open(self) -> Authority:
        if not self._current.exists():
            raise self._missing()
        authorities = self.authorities()
        bundle = b"".join(authority.bundle for authority in authorities.values())
        if not self.published.exists() or self.published.read_bytes() != bundle:
            self._write(self.published, bundle, mode=0o644)
        return dataclasses.replace(authorities["signing"], bundle=bundle)

    def _missing(self) -> CommandError:
        if self.published.exists():
            return CommandError(
                f"{self._current} is missing, and callers may trust {self.published}; restore "
                "the key, or remove the certificate and restart to begin a new CA"
            )
        return UsageError(
            f"there is no CA in {self.folder} (ca.key is missing); restore it, or name the "
            "gateway's own folder with stateDir or --state-dir"
        )

    @staticmethod
    def _read(path: Path) -> Authority:
        try:
            text = read_text(path)
            return Authority.parse(text, text)
        except ValueError as error:
            raise CommandError(f"the CA in {path} is unusable; restore it ({error})") from None

    @staticmethod
    def _write(path: Path, contents: bytes, mode: int = 0o600) -> None:
        unfinished = path.with_name(f".{path.name}.new")
        unfinished.unlink(missing_ok=True)
        with os.fdopen(os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as f:
            f.write(contents)
            f.flush()
            os.fsync(f.fileno())
        unfinished.replace(path)
        with _opened(path.parent) as folder:
            os.fsync(folder)

    def _lock(self, folder: int) -> None:
        """With a time limit, or a suspended `ca rotate` would hold up every reload."""
        deadline = time.monotonic() + LOCK_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(BlockingIOError):
                return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.02)
        raise CommandError(
            f"another process has held the lock on {self.folder} for {LOCK_SECONDS}s; "
            "let `skewgate ca rotate` finish, or end it"
        )

    @contextlib.contextmanager
    def _locked(self, *, create: bool = False) -> Iterator[None]:
        try:
            if create:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            elif not self.folder.exists():
                raise self._missing()
            with _opened(self.folder) as folder:
                self._lock(folder)
                yield
        except OSError as error:
            raise CommandError(
                f"cannot keep the CA in {self.folder}: {error.strerror}; set stateDir to a "
                "writable folder, or give a CA with ca.certFile and ca.keyFile"
            ) from None


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
