"""A pool of connections for each target. Its size is that of the source's thread pool, `maxConcurrency`."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Literal, NamedTuple
from weakref import WeakSet

import psycopg

from tools.access.context import ExecutionContext
from tools.cancellation import Cancellation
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


_lock = threading.Lock()
# Oldest first.
_spares: defaultdict[object, list[_Spare]] = defaultdict(list)
# Spare or in use.
_links: defaultdict[object, WeakSet[Session]] = defaultdict(WeakSet)
_last_defaults: dict[object, str] = {}


@contextmanager
def borrow(
    context: ExecutionContext, deadline: float, cancellation: Cancellation | None = None, purpose: Purpose = "calls"
) -> Iterator[Session]:
    """Whatever transaction is open at the end is rolled back."""
    password = context.credential.read() if context.credential else ""
    key, digest = (context.target, context.credential, purpose), keyed_digest("passwords", password.encode())
    cancellation = cancellation or Cancellation()
    attempts = 0
    while True:
        # A new session has these only if they are the same after it has started.
        defaults = _last_defaults.get(key)
        try:
            session = _take(key, digest) or _connect(key, context.target, password, deadline)
        except ConnectionFailed:
            attempts = 0 if _has_connection(key) else attempts + 1
            if purpose == "checks" or attempts == _LOGIN_ATTEMPTS or time.monotonic() + _PAUSE_SECONDS >= deadline:
                raise
            cancellation.check()
            time.sleep(_PAUSE_SECONDS)
            continue
        session.deadline, session.cancellation, session.defaults = deadline, cancellation, session.defaults or defaults
        if purpose == "checks" or _keep_if_current(session, key):
            break
    try:
        yield session
    finally:
        session.roll_back()
        if session.is_idle:
            with _lock:
                _start_closing_unused()
                _spares[key].append(_Spare(session, digest, time.monotonic()))
        else:
            session.close()


def _keep_if_current(session: Session, key: object) -> bool:
    """Only a new session takes up an ALTER DATABASE or ALTER ROLE ... SET."""
    is_current = False
    try:
        defaults: str = session.ask_alone(own("defaults"))
        _last_defaults[key], is_current = defaults, defaults == session.defaults
    finally:
        if not is_current:
            session.close()
    return is_current


def _take(key: object, password_digest: str) -> Session | None:
    while True:
        with _lock:
            if not _spares[key]:
                return None
            spare = _spares[key].pop()
        if spare.password_digest == password_digest and spare.session.is_idle:
            return spare.session
        spare.session.close()


def _connect(key: object, url: str, password: str, deadline: float) -> Session:
    try:
        session = Session(connection_options(url, password), deadline)
    except psycopg.Error as error:
        raise ConnectionFailed(" ".join(str(error).split())) from None
    with _lock:
        _links[key].add(session)
    return session


def _has_connection(key: object) -> bool:
    with _lock:
        return any(not session.is_closed for session in _links[key])


@cache
def _start_closing_unused() -> None:
    threading.Thread(target=_close_unused, name="postgres-pools", daemon=True).start()


def _close_unused() -> None:
    while True:
        time.sleep(IDLE_SECONDS / 3)
        with _lock:
            for spares in _spares.values():
                while spares and time.monotonic() - spares[0].since > IDLE_SECONDS:
                    spares.pop(0).session.close()
