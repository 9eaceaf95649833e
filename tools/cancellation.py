"""A signal that work is no longer wanted."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tools.errors import Cancelled


class Cancellation:
    def __init__(self) -> None:
        self.cancelled = False
        # Held while a callback runs, so that none fires after its `on_cancel` block has ended.
        self._lock = threading.Lock()
        self._callbacks: list[Callable[[], object]] = []

    def cancel(self) -> None:
        with self._lock:
            self.cancelled = True
            while self._callbacks:
                self._callbacks.pop()()

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled

    @contextmanager
    def on_cancel(self, callback: Callable[[], object]) -> Iterator[None]:
        """Calls `callback`, which must be quick and must not raise, if the work is cancelled during the block."""
        with self._lock:
            if self.cancelled:
                callback()
                raise Cancelled
            self._callbacks.append(callback)
        try:
            yield
        finally:
            with self._lock:
                if callback in self._callbacks:
                    self._callbacks.remove(callback)
