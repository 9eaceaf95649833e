"""One request's audit record, from its arrival until it is written. Nothing reads it back to decide anything."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

import msgspec

from cachegov.audit.record import new_record, time_of
from cachegov.audit.spool import Spool
from cachegov.entry import Entry
from cachegov.outcome import Outcome
from tools.access.grants import Grant
from tools.errors import AuditUnavailable, Cancelled, GatewayError
from tools.identity.callers import Caller

logger = logging.getLogger(__name__)
_encode = msgspec.json.Encoder().encode


class OpenRecord:
    """It is written once: by the first `succeed` or `fail`."""

    __slots__ = ("_is_reserved", "_is_written", "_record", "_spool", "id")

    def __init__(self, spool: Spool, interface: str, action: str, via: str = "") -> None:
        self._spool, self._record = spool, new_record(interface, action)
        self.id, self._record.via = self._record.id, via
        self._is_reserved = self._is_written = False

    def note_action(self, action: str) -> None:
        self._record.action = action

    def note_caller(self, caller: Caller) -> None:
        record = self._record
        record.tenant, record.principal = caller.tenant, caller.principal
        record.environment, record.via = caller.environment, caller.via

    def note_call(self, tool: str, trace_id: str | None) -> None:
        """`tool` is the name that was asked for, which may be no tool's."""
        record = self._record
        record.action, record.tool, record.trace_id = "call", tool, trace_id

    def note_grant(self, grant: Grant) -> None:
        record = self._record
        record.tool, record.module, record.role = grant.tool.name, grant.tool.module, grant.role or ""

    def note_listing(self, *, cached: bool) -> None:
        self._record.outcome = "hit" if cached else "miss"

    def note_outcome(self, outcome: Outcome) -> None:
        record, request, entry = self._record, outcome.request, outcome.result
        record.outcome, record.reason, record.boundary = outcome.kind, outcome.reason, request.plan.recorded
        record.key, record.arguments = request.fingerprint.key, request.fingerprint.arguments
        if isinstance(entry, Entry):
            if outcome.kind != "hit":
                # A waiter keeps it too, since the leader may have left before there was any.
                record.provenance = entry.provenance.decode()
            if entry.origin != record.id:
                record.origin_id, record.saved_micros = entry.origin, entry.compute_micros
        elif outcome.unfinished_write:
            outcome.unfinished_write.add_done_callback(self._record_end_of_write)

    def reserve(self) -> None:
        """Before work that must not be done unrecorded. The spool then takes this record even past its bound."""
        self._spool.check()
        self._is_reserved = True

    def succeed(self, status: int = 200) -> None:
        """Call it before answering. If it raises, the answer must not be sent."""
        if not self._is_written:
            if self._record.outcome == "refused":
                self._record.outcome = "ok"
            self._write(status)

    def fail(self, problem: Exception) -> GatewayError:
        """Records and logs a failure, and gives what the caller may be told. It stands even if the spool is broken."""
        extra = {"request_id": self.id}
        if isinstance(problem, GatewayError):
            error = problem
            if error.status >= 500 and not error.is_refusal and not self._is_written:
                logger.warning("A call of %s failed with %s.", self._record.tool, error.name, extra=extra)
        else:
            logger.error("A request failed unexpectedly.", exc_info=problem, extra=extra)
            error = GatewayError("The gateway failed while handling the request.")
        if not self._is_written:
            self._record.error = error.name
            with suppress(AuditUnavailable):
                self._write(error.status)
        return error

    def _record_end_of_write(self, write: asyncio.Task[Any]) -> None:
        """This record says only that the caller stopped waiting. A second one says what became of the write."""
        sequel, own = OpenRecord(self._spool, self._record.interface, "write-ended"), self._record
        for name in ("tenant", "principal", "environment", "via", "role", "module", "tool"):
            setattr(sequel._record, name, getattr(own, name))
        sequel._record.trace_id, sequel._is_reserved = own.trace_id or own.id, True
        if isinstance(error := Cancelled() if write.cancelled() else write.exception(), Exception):
            sequel.fail(error)
        else:
            with suppress(AuditUnavailable):
                sequel.succeed()

    def _write(self, status: int) -> None:
        record, self._is_written = self._record, True
        record.status = status
        record.micros = max(0, int((time.time() - time_of(record.id)) * 1e6))
        self._spool.append(_encode(record) + b"\n", checked=self._is_reserved)
