"""A worker's memory of the control database, kept current by a short read lease."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from time import monotonic
from typing import Any, TypeVar

from django.db import connection

from tools.control.changes import READ_WINDOW_SECONDS
from tools.control.database import Lane, reader
from tools.errors import ControlUnavailable
from tools.models import Change

T = TypeVar("T")
# A loader adds to the set the topic of everything it reads, also of what it finds missing.
Loader = Callable[[set[str]], T]
# None stands for "anything may have changed".
Touched = frozenset[str] | None
MAX_REMEMBERED = 200_000


class ControlState:
    def __init__(self) -> None:
        self.number = -1
        self.listeners: list[Callable[[Touched], None]] = []
        # Run before the first read after a failure: what could not be written meanwhile must hold first.
        self.repairs: list[Callable[[], None]] = []
        self._repairs_asked = self._repairs_done = 0
        # Read without a lock on the hot path; only this class writes to it.
        self.memo: dict[Hashable, Any] = {}
        self._stamp = ""
        self._read_began = self._failed_at = float("-inf")
        self._counter_lane = Lane("control-counter", 1, timeout=3)
        self._reading = threading.Lock()
        # Guards the memo's writes, and everything below.
        self._lock = threading.Lock()
        self._dependents: defaultdict[str, set[Hashable]] = defaultdict(set)
        self._topics: dict[Hashable, tuple[str, ...]] = {}
        self._updates = 0
        self._recent: deque[Touched] = deque(maxlen=64)

    def sync(self, lease: float = READ_WINDOW_SECONDS) -> None:
        """Returns once memory reflects a read of the counter that began less than `lease` seconds ago."""
        arrived = monotonic()
        if self._read_began > arrived - lease:
            return
        with self._reading:
            if self._read_began > arrived - lease:
                return
            if self._failed_at > arrived:
                raise ControlUnavailable
            try:
                self._counter_lane.run(self._catch_up)
            except ControlUnavailable:
                self._failed_at = monotonic()
                self.ask_for_repair()
                raise

    def ask_for_repair(self) -> None:
        self._repairs_asked += 1
        self._read_began = float("-inf")

    def recall(self, key: Hashable, load: Loader[T]) -> T:
        """The remembered value, or else the loaded one. None is never remembered."""
        value: T | None = self.memo.get(key)
        return self.load(key, load) if value is None else value

    def load(self, key: Hashable, load: Loader[T], *, fresh: bool = False) -> T:
        """Loads again if a change touched what was being read, so that no value mixes two states."""

        def read() -> tuple[T, set[str], int]:
            topics: set[str] = set()
            updates, known = self._updates, self.memo.get(key)
            return (load(topics) if fresh or known is None else known), topics, updates

        for _ in range(10):
            value, topics, updates = reader.run(read)
            if not topics:
                return value
            self.sync(0)
            with self._lock:
                if not self._touched_since(updates, topics):
                    return value if value is None else self._remember(key, value, topics)
        raise ControlUnavailable("The configuration keeps changing.")

    def load_once(self, key: Hashable, load: Loader[T]) -> T:
        """For a value that one query gives. It cannot be torn, so a busy topic never makes it fail."""
        topics: set[str] = set()
        updates = self._updates
        value = reader.run(lambda: known if (known := self.memo.get(key)) is not None else load(topics))
        with self._lock:
            return self._remember(key, value, topics) if topics and not self._touched_since(updates, topics) else value

    def _remember(self, key: Hashable, value: T, topics: set[str]) -> T:
        known: T | None = self.memo.get(key)
        if known is not None and known == value:
            return known
        if len(self.memo) >= MAX_REMEMBERED:
            self._forget(None)
        self._unlink(key)
        self.memo[key], self._topics[key] = value, tuple(topics)
        for topic in topics:
            self._dependents[topic].add(key)
        return value

    def _touched_since(self, updates: int, topics: set[str]) -> bool:
        missed = self._updates - updates
        if missed > len(self._recent):
            return True
        return any(touched is None or touched & topics for touched in list(self._recent)[len(self._recent) - missed :])

    def _catch_up(self) -> None:
        if (asked := self._repairs_asked) != self._repairs_done:
            for repair in self.repairs:
                repair()
            self._repairs_done = asked
        began = monotonic()
        with connection.cursor() as cursor:
            cursor.execute("SELECT value, stamp FROM tools_counter")
            number, stamp = cursor.fetchone()
        if stamp != self._stamp:
            touched = self._read_log(number)
            with self._lock:
                self._forget(touched)
                self._recent.append(touched)
                self._updates += 1
            for listener in self.listeners:
                listener(touched)
            self.number, self._stamp = number, stamp
        if asked == self._repairs_asked:
            self._read_began = began

    def _read_log(self, number: int) -> Touched:
        """None if the log does not continue from what we last saw: it was pruned, or the database restored."""
        if not self._stamp or not 0 < number - self.number < 10_000:
            return None
        rows = Change.objects.filter(number__range=(self.number + 1, number)).order_by("number")
        log = list(rows.values_list("previous_nonce", "touched"))
        if len(log) != number - self.number or log[0][0] != self._stamp:
            return None
        return frozenset(topic for _, topics in log for topic in topics)

    def _forget(self, touched: Touched) -> None:
        if touched is None:
            self.memo.clear()
            self._dependents.clear()
            self._topics.clear()
        for key in {key for topic in touched or () for key in self._dependents.get(topic, ())}:
            del self.memo[key]
            self._unlink(key)

    def _unlink(self, key: Hashable) -> None:
        for topic in self._topics.pop(key, ()):
            self._dependents[topic].remove(key)
            if not self._dependents[topic]:
                del self._dependents[topic]


state = ControlState()
