"""One event loop for the process's asynchronous clients, which are the ones that can really be cancelled."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import CancelledError
from time import monotonic
from typing import Any, TypeVar

from tools.cancellation import Cancellation
from tools.errors import Cancelled, UpstreamTimeout

T = TypeVar("T")
_loop: asyncio.AbstractEventLoop | None = None
_starting = threading.Lock()


def shared_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _starting:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="upstream-io", daemon=True).start()
        return _loop


def run(work: Coroutine[Any, Any, T], deadline: float, cancellation: Cancellation | None = None) -> T:
    future = asyncio.run_coroutine_threadsafe(work, shared_loop())
    try:
        with (cancellation or Cancellation()).on_cancel(future.cancel):
            return future.result(deadline - monotonic())
    except TimeoutError:
        future.cancel()
        raise UpstreamTimeout from None
    except CancelledError:
        raise Cancelled from None
