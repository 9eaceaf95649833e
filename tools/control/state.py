"""A worker's memory of the control database, kept current within a short read window."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from functools import partial
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from django.db import connection

from tools.concurrency import Shared
from tools.control.changes import READ_WINDOW_SECONDS
from tools.control.database import DatabaseThreads
from tools.errors import ControlUnavailable
from tools.models import Change

T = TypeVar("T")
# A loader adds to the set the topic of everything it reads, also of what it finds missing.
Loader = Callable[[set[str]], T]
# None stands for "anything may have changed".
Touched = frozenset[str] | None
MAX_REMEMBERED = 200_000


class _Reading(NamedTuple):
    began: float
    number: int
    stamp: str
    touched: Touched


class ControlState:
    """Only the event loop changes it. Loaders and repairs run on its threads."""

    def __init__(self) -> None:
        self.number = -1
        self.listeners: list[Callable[[Touched], None]] = []
        # Run before the first read after a failure: what could not be written meanwhile must hold first.
        self.repairs: list[Callable[[], None]] = []
        self._repairs_asked = self._repairs_done = 0
        # The hot path reads it directly. Only this class writes to it.
        self.memo: dict[Hashable, Any] = {}
        # Apart, so that a write which waits for a lock holds up no read, and no load holds up the counter.
        self.writer = DatabaseThreads("control-write", 1, timeout=20)
        self._reader = DatabaseThreads("control-read", 3, timeout=10)
        self._counter = DatabaseThreads("control-counter", 1, timeout=3)
        self._stamp = ""
        self._read_began = float("-inf")
        self._reading: Shared[None] | None = None
        self._dependents: defaultdict[str, set[Hashable]] = defaultdict(set)
        self._topics: dict[Hashable, tuple[str, ...]] = {}
        self._updates = 0
        self._recent: deque[Touched] = deque(maxlen=64)

    def close(self) -> None:
        for threads in (self.writer, self._reader, self._counter):
            threads.close()

    async def sync(self, window: float = READ_WINDOW_SECONDS) -> None:
        """Returns once memory reflects a read of the counter that began less than `window` seconds ago."""
        oldest = monotonic() - window
        while self._read_began <= oldest:
            if self._reading is None or self._reading.task.done():
                self._reading = Shared(self._catch_up())
            await self._reading.result()

    def ask_for_repair(self) -> None:
        self._repairs_asked += 1
        self._read_began = float("-inf")

    async def recall(self, key: Hashable, load: Loader[T]) -> T:
        """The remembered value, or else the loaded one. None is never remembered."""
        value: T | None = self.memo.get(key)
        return await self.load(key, load) if value is None else value

    async def load(self, key: Hashable, load: Loader[T], *, fresh: bool = False) -> T:
        """Loads again if a change touched what was being read, so that no value mixes two states."""
        for _ in range(10):
            value, topics, updates = await self._reader.run(partial(self._read, key, load, fresh))
            if not topics:
                return value
            await self.sync(0)
            if not self._touched_since(updates, topics):
                return value if value is None else self._remember(key, value, topics)
        raise ControlUnavailable("The configuration keeps changing.")

    async def load_once(self, key: Hashable, load: Loader[T]) -> T:
        """For a value that one query gives. It cannot be torn, so a busy topic never makes it fail."""
        value, topics, updates = await self._reader.run(partial(self._read, key, load, False))
        return self._remember(key, value, topics) if topics and not self._touched_since(updates, topics) else value

    def _read(self, key: Hashable, load: Loader[T], fresh: bool) -> tuple[T, set[str], int]:
        """On a thread. A request that was ahead in the queue may have loaded the value meanwhile."""
        topics: set[str] = set()
        updates, known = self._updates, self.memo.get(key)
        return (load(topics) if fresh or known is None else known), topics, updates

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

    async def _catch_up(self) -> None:
        asked = self._repairs_asked
        try:
            reading = await self._counter.run(partial(self._read_counter, asked != self._repairs_done))
        except ControlUnavailable:
            self.ask_for_repair()
            raise
        self._repairs_done = asked
        if reading.stamp != self._stamp:
            self._forget(reading.touched)
            self._recent.append(reading.touched)
            self._updates += 1
            for listener in self.listeners:
                listener(reading.touched)
            self.number, self._stamp = reading.number, reading.stamp
        if asked == self._repairs_asked:
            self._read_began = reading.began

    def _read_counter(self, repair_first: bool) -> _Reading:
        """On a thread."""
        for repair in self.repairs if repair_first else ():
            repair()
        began = monotonic()
        with connection.cursor() as cursor:
            cursor.execute("SELECT value, stamp FROM tools_counter")
            number, stamp = cursor.fetchone()
        return _Reading(began, number, stamp, frozenset() if stamp == self._stamp else self._read_log(number))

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
