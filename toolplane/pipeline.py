"""One tool call, from a caller to an answer. Every interface comes through here."""

import logging
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from msgspec import Struct

from cachegov import service as serving
from cachegov.audit import trail
from cachegov.audit.record import Record
from cachegov.computing import check_rate
from cachegov.entry import Entry
from cachegov.keys.plans import plan_for
from tools.access.grants import Grant, authorize
from tools.catalog.registry import TOOL_REFERENCE
from tools.control.state import state
from tools.errors import AuthorizationDenied, Cancelled, GatewayError, ResultWithheld
from tools.identity.callers import Caller, Login
from tools.tracing import Trace
from tools.values import jsonvalue

T = TypeVar("T")
# Work that yields about once a second while it waits. Closing it cancels the wait.
Steps = Generator[None, None, T]
logger = logging.getLogger(__name__)


class ToolCall(Struct, frozen=True):
    login: Login
    caller: Caller
    name: str
    arguments: dict[str, Any]
    role: str | None = None
    # Seconds that the caller will wait.
    timeout: float | None = None
    no_cache: bool = False
    trace: Trace | None = None


def sign_in(login: Login, record: Record) -> Caller:
    state.sync()
    caller = login.caller()
    trail.identify(record, caller)
    return caller


def run(call: ToolCall, record: Record) -> Steps[Entry]:
    """Writes `record` before it returns or raises. It raises only `GatewayError`."""
    arrived = time.monotonic()
    record.action, record.trace_id = "call", call.trace.trace_id if call.trace else None
    try:
        grant = authorize(call.login, call.caller, call.name, call.role)
        record.tool, record.module, record.role = grant.tool.name, grant.tool.module, grant.role or ""
        arguments = grant.tool.arguments.check(call.arguments)
        check_rate(grant)

        plan, canonical = plan_for(grant, arguments), jsonvalue.canonical(arguments)
        fingerprint = plan.fingerprint(canonical)
        record.key, record.arguments, record.boundary = fingerprint.key, fingerprint.arguments, plan.recorded

        want = serving.Want(
            plan, fingerprint.name, canonical, record, arrived, call.timeout, call.no_cache, call.trace, plan.bypass
        )
        entry = serving.look_up(want)
        if entry is not None:
            trail.write(record)
            return entry

        trail.reserve(record)
        try:
            entry = yield from serving.obtain(want)
        except GatewayError as error:
            # A source's error can quote its data.
            if not error.is_refusal:
                _authorize_again(call, grant)
            raise
        _authorize_again(call, grant)
        with _after_sending(grant):
            trail.write(record)
        return entry
    except GeneratorExit:
        trail.write_failure(record, Cancelled())
        raise
    except Exception as error:
        if not record.tool and TOOL_REFERENCE.fullmatch(call.name):
            record.tool = call.name
        raise record_failure(record, error) from None


def record_failure(record: Record, error: Exception) -> GatewayError:
    """Audits and logs a failure, once, and gives what the caller may be told about it."""
    extra = {"request_id": record.id}
    if not isinstance(error, GatewayError):
        logger.error("A request failed unexpectedly.", exc_info=error, extra=extra)
        error = GatewayError("The gateway failed while handling the request.")
    elif error.status >= 500 and not error.is_refusal and not record.status:
        logger.warning("A call of %s failed with %s.", record.tool, error.name, extra=extra)
    trail.write_failure(record, error)
    return error


def finish(steps: Steps[T]) -> T:
    """For interfaces that have nothing to do while they wait."""
    try:
        while True:
            next(steps)
    except StopIteration as done:
        value: T = done.value
        return value


def _authorize_again(call: ToolCall, grant: Grant) -> None:
    """Rights may have changed during the wait."""
    with _after_sending(grant):
        state.sync()
        caller = call.login.caller()
        if authorize(call.login, caller, grant.tool.reference, call.role).view != grant.view:
            raise AuthorizationDenied("The caller's rights changed while the call ran.", "Call again.")


@contextmanager
def _after_sending(grant: Grant) -> Iterator[None]:
    try:
        yield
    except GatewayError as error:
        raise ResultWithheld.after(error) if grant.tool.spec.writes else error from None
