"""What operators and background jobs do to the cache. It all blocks, so it is for threads, never the event loop."""

from functools import partial

from cachegov.audit import reading
from cachegov.audit.explain import Explanation, explain
from cachegov.audit.trail import AuditTrail
from cachegov.invalidation.flush import Flusher
from cachegov.invalidation.memory import MemorySweeper
from cachegov.invalidation.sweep import Sweeper
from cachegov.models import AuditRecord
from cachegov.stats.totals import Statistics
from cachegov.stats.workers import roll_call
from cachegov.store.base import Store
from cachegov.store.memory import MemoryStore
from tools.concurrency import Portal
from tools.control.state import ControlState


class Operations:
    def __init__(self, portal: Portal, state: ControlState, trail: AuditTrail, store: Store) -> None:
        self.trail = trail
        self.roll_call = partial(roll_call, portal, state, trail)
        self.sweeper = Sweeper(portal, state, store)
        self.memory_sweeper = MemorySweeper(self.sweeper, store) if isinstance(store, MemoryStore) else None
        self.flusher = Flusher(self.sweeper, self.memory_sweeper)
        self.statistics = Statistics(portal, store, self.roll_call)

    def get_record(self, request_id: str) -> AuditRecord:
        return reading.get_record(request_id, self.roll_call)

    def explain(self, record: AuditRecord) -> Explanation:
        return explain(record, reading.find_origin(record, self.roll_call))
