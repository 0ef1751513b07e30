"""Reading the files that a configuration consists of, and noticing when they change."""

import json
import re
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

MAX_FILE_BYTES = 16 * 2**20
RETRY_SECONDS = 2

T = TypeVar("T")
_Stamp = tuple[int, int, int, int] | None
_Key = tuple[Callable[..., object], tuple[Path, ...]]

# PEM, PEM in base64, a JWT, and the tokens of EKS, GKE and OpenShift.
_CONTENTS = re.compile(
    r"[\0\n]|-----BEGIN|LS0tLS1CRUdJT|eyJ[\w-]{12}|k8s-aws-v1\.|ya29\.|sha256~|Bearer \S"
)


def refuse_contents(path: object) -> None:
    """Errors repeat a path, so a secret that was pasted in its place must stop here."""
    if _CONTENTS.search(str(path)):
        raise ValueError("expected the path of a file, not its contents")


def read_text(path: Path) -> str:
    """A file's text, whichever editor saved it. Raises ValueError with the cause."""
    refuse_contents(path)
    try:
        with path.open("rb") as file:
            # In two steps, as read() first allocates all that it is asked for.
            raw = file.read(2**16)
            raw += file.read(MAX_FILE_BYTES) if len(raw) == 2**16 else b""
    except OSError as error:
        what = "its owner and mode" if isinstance(error, PermissionError) else "the path"
        raise ValueError(f"cannot read {path}: {error.strerror}; check {what}") from None
    if len(raw) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than 16 MiB; check that it is the right file")
    try:
        return decode_text(raw)
    except UnicodeError:
        raise ValueError(f"{path} is not text; save it as UTF-8 (certificates as PEM)") from None


def decode_text(raw: bytes) -> str:
    text = raw.decode(json.detect_encoding(raw))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _stamp(path: Path) -> _Stamp:
    # stat() follows symlinks, so the swap of a ConfigMap or Secret volume shows as a new inode.
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass
class _Entry:
    stamps: tuple[_Stamp, ...] = ()
    value: Any = None
    fault: str = ""

    def read(self, parse: Callable[..., object], paths: tuple[Path, ...]) -> None:
        try:
            texts = [read_text(path) for path in paths]
        except ValueError as error:
            self.fault = str(error)
            return
        try:
            self.value, self.fault = parse(*texts), ""
        except ValueError as error:
            self.fault = f"{' and '.join(map(str, dict.fromkeys(paths)))}: {error}"


@dataclass
class _Memo:
    inputs: object
    value: Any = None
    stamps: dict[Path, _Stamp] = field(default_factory=dict)  # of the files that it came from
    keys: set[_Key] = field(default_factory=set)


_recording: ContextVar[_Memo | None] = ContextVar("recording", default=None)


class Files:
    """Parsed files, kept until they change.

    A certificate or token that turns bad on disk (half written, or its key not yet replaced)
    keeps its last good value, and `fault` says why.

    The event loop reads while the reload thread writes, so loops run over copies.
    """

    def __init__(self) -> None:
        self._entries: dict[_Key, _Entry] = {}
        self._memos: dict[object, _Memo] = {}
        self._used: set[object] = set()  # keys of entries and of memos
        self._watched: dict[Path, _Stamp] = {}
        self._retry_at = 0.0

    def watch(self, path: Path) -> _Stamp:
        stamp = _stamp(path)
        self._watched.setdefault(path, stamp)
        if memo := _recording.get():
            memo.stamps.setdefault(path, stamp)
        return stamp

    def load(self, parse: Callable[..., T], *paths: Path) -> T:
        """`parse(*texts)` of these files. Raises ValueError if they have never been good."""
        entry = self._entries.setdefault((parse, paths), _Entry())
        self._used.add((parse, paths))
        if memo := _recording.get():
            memo.keys.add((parse, paths))
        stamps = tuple(map(self.watch, paths))
        if stamps != entry.stamps:
            entry.stamps = stamps
            entry.read(parse, paths)
        if entry.value is None:
            raise ValueError(entry.fault)
        return cast(T, entry.value)

    def memoize(self, key: object, inputs: object, compute: Callable[[], T]) -> T:
        """`compute()`, run again only if `inputs` or a file that it used has changed.

        This is how a reload costs what changed, and not the whole fleet. Calls must not nest.
        """
        self._used.add(key)
        memo = self._memos.pop(key, None)
        if not (memo and memo.inputs == inputs and self._is_unchanged(memo)):
            memo = _Memo(inputs)
            token = _recording.set(memo)
            try:
                memo.value = compute()
            finally:
                _recording.reset(token)
        self._used.update(memo.keys)
        if not any(self._entries[each].fault for each in memo.keys):  # a fault may pass by itself
            self._memos[key] = memo
        return cast(T, memo.value)

    def _is_unchanged(self, memo: _Memo) -> bool:
        return all(self.watch(path) == stamp for path, stamp in memo.stamps.items())

    def fault(self, path: Path | None) -> str:
        """Why the contents of this file are not the ones in use, if they are not."""
        entries = self._entries.copy().items()
        faults = (entry.fault for (_, paths), entry in entries if path in paths)
        return next(filter(None, faults), "")

    def faults(self) -> list[str]:
        """Every file that is bad on disk while its last good contents stay in use."""
        entries = self._entries.copy().values()
        return [entry.fault for entry in entries if entry.fault and entry.value is not None]

    def changed(self) -> bool:
        """Whether any file differs from when it was read, or from the last time we asked."""
        watched = self._watched.copy().items()
        news = {path: now for path, before in watched if (now := _stamp(path)) != before}
        self._watched.update(news)
        return bool(news) or self._recovered()

    def _recovered(self) -> bool:
        """Some faults pass with no change on disk: an I/O error, or a date that has yet to come."""
        if time.monotonic() < self._retry_at:
            return False
        self._retry_at = time.monotonic() + RETRY_SECONDS
        faulty = {key: entry for key, entry in self._entries.copy().items() if entry.fault}
        for key, entry in faulty.items():
            entry.read(*key)
        return not all(entry.fault for entry in faulty.values())

    def start_round(self) -> None:
        self._used, self._watched = set(), {}

    def forget_unused(self) -> None:
        """Drop the files that nothing has asked for since `start_round`."""
        entries = self._entries.copy().items()
        self._entries = {key: entry for key, entry in entries if key in self._used}
        self._memos = {key: memo for key, memo in self._memos.copy().items() if key in self._used}
