"""One source's connections, in a pool for each address, credential and purpose. Its threads bound their number."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple
from weakref import WeakSet

import psycopg

from tools.access.context import ExecutionContext
from tools.connectors.postgres.connection.session import Session
from tools.connectors.postgres.connection.statements import own
from tools.connectors.postgres.connection.urls import connection_options
from tools.errors import UpstreamUnreachable
from tools.keys import keyed_digest

IDLE_SECONDS = 30
# libpq gives no error code for a failed login, so a full server looks like any other refusal. A call goes on trying
# while the pool has a connection that could come free, and this many times while it has none.
_LOGIN_ATTEMPTS = 3
_PAUSE_SECONDS = 0.1
# Checks have connections of their own, where no call discards their plans.
Purpose = Literal["calls", "checks"]


class ConnectionFailed(UpstreamUnreachable):
    """`detail` names hosts and roles, so it is for the operator alone."""

    def __init__(self, detail: str) -> None:
        super().__init__("The database cannot be reached, or refused the gateway's login.")
        self.detail = detail


class _Spare(NamedTuple):
    session: Session
    password_digest: str
    since: float


class Pools:
    def __init__(self) -> None:
        # Guards `_spares`, `_sessions` and `_is_closed`, which the threads of all calls share.
        self._lock = threading.Lock()
        # Oldest first.
        self._spares: defaultdict[object, list[_Spare]] = defaultdict(list)
        # Spare or in use.
        self._sessions: defaultdict[object, WeakSet[Session]] = defaultdict(WeakSet)
        self._last_defaults: dict[object, str] = {}
        self._is_closed = False

    @contextmanager
    def borrow(
        self,
        context: ExecutionContext,
        deadline: float,
        cancelled: threading.Event | None = None,
        purpose: Purpose = "calls",
    ) -> Iterator[Session]:
        """Whatever transaction is open at the end is rolled back."""
        password = context.credential.read() if context.credential else ""
        key, digest = (context.target, context.credential, purpose), keyed_digest("passwords", password.encode())
        cancelled = cancelled or threading.Event()
        attempts = 0
        while True:
            # A new session has these only if they are the same after it has started.
            defaults = self._last_defaults.get(key)
            try:
                session = self._take(key, digest) or self._connect(key, context.target, password, deadline)
            except ConnectionFailed:
                attempts = 0 if self._has_connection(key) else attempts + 1
                is_last = attempts == _LOGIN_ATTEMPTS or time.monotonic() + _PAUSE_SECONDS >= deadline
                if purpose == "checks" or is_last or cancelled.wait(_PAUSE_SECONDS):
                    raise
                continue
            session.deadline, session.cancelled, session.defaults = deadline, cancelled, session.defaults or defaults
            if purpose == "checks" or self._keep_if_current(session, key):
                break
        try:
            yield session
        finally:
            session.roll_back()
            self._give_back(key, _Spare(session, digest, time.monotonic()))

    def close_unused(self, seconds: float = IDLE_SECONDS) -> None:
        with self._lock:
            for spares in self._spares.values():
                while spares and time.monotonic() - spares[0].since >= seconds:
                    spares.pop(0).session.close()

    def close(self) -> None:
        """A connection that is in use is closed when it comes back."""
        with self._lock:
            self._is_closed = True
        self.close_unused(0)

    def _give_back(self, key: object, spare: _Spare) -> None:
        if spare.session.is_idle:
            with self._lock:
                if not self._is_closed:
                    self._spares[key].append(spare)
                    return
        spare.session.close()

    def _keep_if_current(self, session: Session, key: object) -> bool:
        """Only a new session takes up an ALTER DATABASE or ALTER ROLE ... SET."""
        is_current = False
        try:
            defaults: str = session.ask_alone(own("defaults"))
            self._last_defaults[key], is_current = defaults, defaults == session.defaults
        finally:
            if not is_current:
                session.close()
        return is_current

    def _take(self, key: object, password_digest: str) -> Session | None:
        while True:
            with self._lock:
                if not self._spares[key]:
                    return None
                spare = self._spares[key].pop()
            if spare.password_digest == password_digest and spare.session.is_idle:
                return spare.session
            spare.session.close()

    def _connect(self, key: object, url: str, password: str, deadline: float) -> Session:
        try:
            session = Session(connection_options(url, password), deadline)
        except psycopg.Error as error:
            raise ConnectionFailed(" ".join(str(error).split())) from None
        with self._lock:
            self._sessions[key].add(session)
        return session

    def _has_connection(self, key: object) -> bool:
        with self._lock:
            return any(not session.is_closed for session in self._sessions[key])
