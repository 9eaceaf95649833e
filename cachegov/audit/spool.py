"""Audit records on local disk, from before the answer until the database has them.

A segment is a file of JSON lines, mapped into memory: a line survives the death of its process as soon as it
is copied, and costs no system call. Its owner holds a lock on it, so an unlocked segment is a dead worker's.
"""

import fcntl
import mmap
import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from tools.errors import AuditUnavailable

SEGMENT_BYTES = 2**20
SUFFIX = ".jsonl"


class Segment:
    def __init__(self, path: Path) -> None:
        self.path = path
        while True:
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX)
                # Another process may have taken the new, unlocked file for an orphan, and removed it.
                if self.is_on_disk():
                    # Really written, so that a full disk shows now and not as a fault in the mapping.
                    if os.write(self._descriptor, bytes(SEGMENT_BYTES)) < SEGMENT_BYTES:
                        raise OSError
                    self.memory = mmap.mmap(self._descriptor, SEGMENT_BYTES)
                    return
            except OSError:
                path.unlink(missing_ok=True)
                os.close(self._descriptor)
                raise
            os.close(self._descriptor)

    def is_on_disk(self) -> bool:
        return os.fstat(self._descriptor).st_nlink > 0

    def read(self) -> bytes:
        return self.memory[: self.memory.tell()]

    def discard(self) -> None:
        with suppress(OSError):
            self.path.unlink()
        self.memory.close()
        os.close(self._descriptor)


class Spool:
    def __init__(self, folder: Path, owner: str, max_bytes: int) -> None:
        self._folder, self._owner = folder, owner
        # One segment is sealed for a moment whenever records are loaded, which is no backlog.
        self.max_bytes = max(max_bytes, 2 * SEGMENT_BYTES)
        self._numbers = count()
        # Guards the open segment. Only the loader takes from `sealed`.
        self._lock = threading.Lock()
        self._open: Segment | None = None
        self.sealed: deque[Segment] = deque()

    @property
    def backlog_bytes(self) -> int:
        return len(self.sealed) * SEGMENT_BYTES

    @property
    def pending_bytes(self) -> int:
        with self._lock:
            return self.backlog_bytes + (self._open.memory.tell() if self._open else 0)

    def append(self, line: bytes, *, checked: bool) -> None:
        """`checked` is for the record of work that began after `check`. It is taken even past the bound."""
        with self._lock:
            if self._open is not None:
                try:
                    self._open.memory.write(line)
                    return
                except ValueError:
                    self._seal()
            if not checked:
                self._check_bound()
            self._ensure_open().memory.write(line)

    def check(self) -> None:
        """Before work that should not be done unless it can be recorded."""
        with self._lock:
            self._check_bound()
            self._ensure_open()

    def rotate(self) -> None:
        """Hands what has been written to the loader."""
        with self._lock:
            if self._open is not None and (self._open.memory.tell() or not self._open.is_on_disk()):
                self._seal()

    def close(self) -> None:
        with self._lock:
            if self._open is not None and not self._open.memory.tell():
                self._open.discard()
                self._open = None

    def orphans(self) -> Iterator[tuple[str, bytes]]:
        """The owner and whole lines of each dead process's segment. Asking for the next removes the last."""
        for path in sorted(self._folder.glob(f"*{SUFFIX}")):
            owner = path.name.partition("-")[0]
            if owner == self._owner:
                continue
            with suppress(BlockingIOError, FileNotFoundError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(file.fileno()).st_nlink:
                    data = file.read()
                    yield owner, data[: data.rfind(b"\n") + 1]
                    path.unlink()

    def _check_bound(self) -> None:
        if self.backlog_bytes >= self.max_bytes:
            raise AuditUnavailable("The audit spool is full, so no call is served.")

    def _seal(self) -> None:
        assert self._open is not None
        self.sealed.append(self._open)
        self._open = None

    def _ensure_open(self) -> Segment:
        if self._open is None:
            try:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._open = Segment(self._folder / f"{self._owner}-{next(self._numbers):09d}{SUFFIX}")
            except OSError:
                raise AuditUnavailable("The audit spool cannot be written, so no call is served.") from None
        return self._open
