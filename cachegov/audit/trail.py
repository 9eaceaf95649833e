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
from cachegov.audit.record import Record, time_of
from cachegov.audit.spool import SEGMENT_BYTES, Spool
from cachegov.models import AuditRecord, Worker
from cachegov.stats import rollups
from tools.errors import AuditUnavailable, GatewayError
from tools.identity.callers import Caller

SEGMENTS_PER_LOAD = 8
# More than this between two looks is heavy traffic, whose records may then wait this long.
BUSY_BYTES, GATHER_SECONDS = 64 * 1024, 2.0
PROCESS_ID = secrets.token_hex(8)
spool = Spool(settings.DATA_DIR / "spool", PROCESS_ID, settings.AUDIT_SPOOL_MAX_BYTES)
logger = logging.getLogger(__name__)
_encode = msgspec.json.Encoder().encode
_decoder = msgspec.json.Decoder(Record)
_loading = threading.Lock()
_drained_at = 0.0
# The ids of requests that `reserve` has let go ahead.
_reserved: set[str] = set()


def identify(record: Record, caller: Caller) -> None:
    record.tenant, record.principal = caller.tenant, caller.principal
    record.environment, record.via = caller.environment, caller.via


def reserve(record: Record) -> None:
    """Before work that must not be done unrecorded. The spool then takes this record even past its bound."""
    spool.check()
    _reserved.add(record.id)


def write(record: Record, status: int = 200) -> None:
    """Call it before answering. If it raises, the answer must not be sent."""
    record.status = status
    record.micros = max(0, int((time.time() - time_of(record.id)) * 1e6))
    if reserved := record.id in _reserved:
        _reserved.remove(record.id)
    spool.append(_encode(record) + b"\n", checked=reserved)


def write_success(record: Record, status: int) -> None:
    """For a request that was answered without the pipeline. Does nothing for a record that has been written."""
    if not record.status:
        if record.outcome == "refused":
            record.outcome = "ok"
        write(record, status)


def write_failure(record: Record, error: GatewayError) -> None:
    """Does nothing for a record that has been written. The refusal stands even if the spool does not take it."""
    if not record.status:
        record.error = error.name
        with suppress(AuditUnavailable):
            write(record, error.status)


def drain() -> None:
    """Loads every record that this process has written so far."""
    with _loading:
        # The backlog first: while the database is down, the open segment then fills instead of being sealed.
        _load_sealed()
        spool.rotate()
        _load_sealed()


def drain_if_due() -> None:
    """Heavy traffic is loaded in larger batches, in which the records of one tool or tenant share index pages."""
    global _drained_at
    gathering = BUSY_BYTES < spool.pending_bytes < min(SEGMENTS_PER_LOAD * SEGMENT_BYTES, spool.max_bytes // 4)
    if not gathering or time.monotonic() - _drained_at >= GATHER_SECONDS:
        drain()
        _drained_at = time.monotonic()


def adopt_orphans() -> None:
    """Loads what dead processes left in the data folder."""
    with suppress(OSError):
        for owner, lines in spool.orphans():
            load([lines])
            Worker.objects.filter(pk=owner).delete()


def load(segments: Iterable[bytes]) -> None:
    """All or nothing, and harmless to repeat, as happens after a death between the commit and the file's removal."""
    with transaction.atomic():
        if tally := rollups.tally(_insert(segments)):
            tally.save()


def _insert(segments: Iterable[bytes]) -> Iterator[Record]:
    """Yields the records that are new. Only one segment's are in memory at a time."""
    for records in map(_parse, segments):
        rows = list(map(msgspec.structs.astuple, records))
        if insert_rows(AuditRecord, Record.__struct_fields__, rows, "ON CONFLICT DO NOTHING"):
            yield from records


def _load_sealed() -> None:
    waiting = len(spool.sealed)
    while count := min(waiting, SEGMENTS_PER_LOAD):
        load(spool.sealed[index].read() for index in range(count))
        for _ in range(count):
            spool.sealed.popleft().discard()
        waiting -= count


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
