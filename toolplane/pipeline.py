"""One tool call, from a caller to an answer. Every interface comes through here."""

import asyncio
from time import monotonic
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cachegov.audit.recording import OpenRecord
from cachegov.entry import Entry
from cachegov.outcome import CacheRequest, CallerLeft, CallOptions, Miss, Outcome
from cachegov.service import CacheService
from tools.access.grants import Grant, authorize
from tools.catalog.registry import TOOL_REFERENCE
from tools.control.state import ControlState
from tools.errors import AuthorizationDenied, Cancelled, GatewayError, ResultWithheld
from tools.identity.callers import Caller, Login


class ToolCall(Struct, frozen=True):
    login: Login
    caller: Caller
    name: str
    arguments: dict[str, Any]
    options: CallOptions


class Pipeline:
    def __init__(self, state: ControlState, cache: CacheService) -> None:
        self._state, self._cache = state, cache

    async def sign_in(self, login: Login, record: OpenRecord) -> Caller:
        await self._state.sync()
        caller = await login.caller(self._state)
        record.note_caller(caller)
        return caller

    async def run(self, call: ToolCall, record: OpenRecord) -> Outcome:
        """Writes `record` however it ends. Cancelling its task cancels the call.

        A call that is refused before it reaches the cache raises a `GatewayError`. Any other has an outcome.
        """
        arrived, options = monotonic(), call.options
        record.note_call(
            call.name if TOOL_REFERENCE.fullmatch(call.name) else "", options.trace.trace_id if options.trace else None
        )
        try:
            grant = await authorize(self._state, call.login, call.caller, call.name, options.role)
            record.note_grant(grant)
            arguments = grant.tool.arguments.check(call.arguments)
            request = await self._cache.request_for(record.id, arrived, grant, arguments, options)
            found = await self._cache.look_up(request)
            if isinstance(found, Miss):
                return await self._obtain(call, request, found, record)
            record.note_outcome(found)
            record.succeed()
            return found
        except asyncio.CancelledError as cancellation:
            if isinstance(cancellation, CallerLeft):
                record.note_outcome(cancellation.outcome)
            record.fail(Cancelled())
            raise
        except Exception as error:
            raise record.fail(error) from None

    async def _obtain(self, call: ToolCall, request: CacheRequest, miss: Miss, record: OpenRecord) -> Outcome:
        grant = request.plan.grant
        record.reserve()
        outcome = await self._cache.obtain(request, miss)
        record.note_outcome(outcome)
        try:
            # Also after a failure, since a source's error can quote its data.
            if isinstance(outcome.result, Entry) or not outcome.result.is_refusal:
                await self._authorize_again(call, grant)
            if isinstance(outcome.result, Entry):
                record.succeed()
        except GatewayError as error:
            outcome = replace(outcome, result=ResultWithheld.after(error) if grant.tool.spec.writes else error)
        if isinstance(outcome.result, GatewayError):
            record.fail(outcome.result)
        return outcome

    async def _authorize_again(self, call: ToolCall, grant: Grant) -> None:
        """Rights may have changed during the wait."""
        await self._state.sync()
        caller = await call.login.caller(self._state)
        now = await authorize(self._state, call.login, caller, grant.tool.reference, call.options.role)
        if now is not grant and now.view != grant.view:
            raise AuthorizationDenied("The caller's rights changed while the call ran.", "Call again.")
