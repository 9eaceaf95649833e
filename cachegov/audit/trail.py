"""Writes this process's audit records, and loads them into the database."""

import logging
import secrets
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
from django.conf import settings
from django.db import transaction

from cachegov.audit.bulk import insert_rows
from cachegov.audit.record import Record
from cachegov.audit.recording import OpenRecord
from cachegov.audit.spool import SEGMENT_BYTES, Spool
from cachegov.models import AuditRecord, Worker
from cachegov.stats import rollups

SEGMENTS_PER_LOAD = 8
# More than this between two looks is heavy traffic, whose records may then wait this long.
BUSY_BYTES, GATHER_SECONDS = 64 * 1024, 2.0
logger = logging.getLogger(__name__)
_decoder = msgspec.json.Decoder(Record)


class AuditTrail:
    """`begin` is for any thread and the event loop. The other methods use the database, so they are for threads."""

    def __init__(self) -> None:
        # Names this runtime's spool files, and its row among the workers.
        self.owner = secrets.token_hex(8)
        self.spool = Spool(settings.DATA_DIR / "spool", self.owner, settings.AUDIT_SPOOL_MAX_BYTES)
        # One thread at a time takes from the spool, and counts what it takes.
        self._loading = threading.Lock()
        self._drained_at = 0.0
        self._uncached_keys = rollups.recent_keys()

    def begin(self, interface: str, action: str, via: str = "") -> OpenRecord:
        return OpenRecord(self.spool, interface, action, via)

    def drain(self) -> None:
        """Loads every record that has been written so far."""
        with self._loading:
            # The backlog first: while the database is down, the open segment then fills instead of being sealed.
            self._load_sealed()
            self.spool.rotate()
            self._load_sealed()

    def drain_if_due(self) -> None:
        """Heavy traffic is loaded in larger batches, in which the records of one tool or tenant share index pages."""
        spool = self.spool
        gathering = BUSY_BYTES < spool.pending_bytes < min(SEGMENTS_PER_LOAD * SEGMENT_BYTES, spool.max_bytes // 4)
        if not gathering or time.monotonic() - self._drained_at >= GATHER_SECONDS:
            self.drain()
            self._drained_at = time.monotonic()

    def adopt_orphans(self) -> None:
        """Loads what dead processes left in the data folder."""
        with suppress(OSError):
            for owner, lines in self.spool.orphans():
                with self._loading:
                    self._load([lines])
                Worker.objects.filter(pk=owner).delete()

    def _load_sealed(self) -> None:
        sealed = self.spool.sealed
        waiting = len(sealed)
        while count := min(waiting, SEGMENTS_PER_LOAD):
            self._load(sealed[index].read() for index in range(count))
            for _ in range(count):
                sealed.popleft().discard()
            waiting -= count

    def _load(self, segments: Iterable[bytes]) -> None:
        """All or nothing, and harmless to repeat, as after a death between the commit and the file's removal."""
        with transaction.atomic():
            if tally := rollups.tally(_insert(segments), self._uncached_keys):
                tally.save()


def _insert(segments: Iterable[bytes]) -> Iterator[Record]:
    """Yields the records that are new. Only one segment's are in memory at a time."""
    for records in map(_parse, segments):
        rows = list(map(msgspec.structs.astuple, records))
        if insert_rows(AuditRecord, Record.__struct_fields__, rows, "ON CONFLICT DO NOTHING"):
            yield from records


def _parse(lines: bytes) -> list[Record]:
    with suppress(ValueError):
        return _decoder.decode_lines(lines)
    records = []
    for line in lines.splitlines():
        try:
            records.append(_decoder.decode(line.lstrip(b"\0")))
        except ValueError:
            logger.error("A line of an audit spool is damaged, and was skipped.")
    return records
