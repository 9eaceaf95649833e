"""Runs the application on Granian's threads."""

import gc
import os
import resource
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing import parent_process
from multiprocessing.util import Finalize
from signal import SIGTERM
from threading import Thread
from typing import Any

import django
from django.conf import settings
from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels

from tools.errors import ValidationFailed

# How long a stopping worker may take to finish the requests that it has.
SHUTDOWN_SECONDS = 35


def bind_address(host: str, port: int) -> tuple[str, int]:
    """Granian shares ports between processes, so it would not notice another server on this one."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.create_server((host, port), family=family) as probe:
            return str(address[0]), probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", None) or "no such port"
        raise ValidationFailed(f"Cannot listen on {host}:{port}: {reason}.", "Choose another with --port.") from None


def serve(host: str, port: int, workers: int) -> None:
    with suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536) if most > 0 else 65_536, most))
    # Workers inherit these. glibc's arenas, eight to a core, would each keep what their threads have freed.
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")
    # Python's guard against deep recursion assumes 8 MiB of stack, and Granian's threads would get 2.
    os.environ.setdefault("RUST_MIN_STACK", str(8 * 2**20))
    server = Granian(
        "toolplane.wsgi:application",
        address=host,
        port=port,
        interface=Interfaces.WSGI,
        http=HTTPModes.http1,
        websockets=False,
        workers=workers,
        blocking_threads=settings.REQUEST_THREADS,
        backlog=4096,
        backpressure=2 * settings.REQUEST_THREADS,
        respawn_failed_workers=True,
        respawn_interval=0.5,
        workers_kill_timeout=SHUTDOWN_SECONDS,
        log_level=LogLevels.error,
        log_dictconfig=settings.LOGGING,
    )
    # Granian's own loader puts the working directory first on the path, where a `tools` folder would hide ours.
    server.serve(target_loader=partial(start_worker), wrap_loader=False)


def start_worker() -> Callable[..., Any]:
    django.setup()
    from cachegov.jobs.background import Background
    from toolplane.api import urls  # noqa: F401 - so that the first request does not wait for the imports
    from toolplane.wsgi import application

    background = Background()
    background.start()
    # A worker process ends without running `atexit` handlers, but runs these.
    Finalize(None, background.stop, exitpriority=10)
    Thread(target=_stop_with_parent, name="parent-watch", daemon=True).start()
    # What start-up made lives for good, and need not be walked by every collection.
    gc.freeze()
    # Requests leave almost no cycles, while each batch of audit rows would set off many collections.
    gc.set_threshold(50_000, 20, 50)
    return application


def _stop_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os.kill(os.getpid(), SIGTERM)
