"""Runs the application on Granian's threads."""

import gc
import os
import resource
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing import parent_process
from signal import SIGTERM
from threading import Thread
from typing import Any

from django.conf import settings
from granian import Granian
from granian.constants import HTTPModes, Interfaces, Loops
from granian.http import HTTP1Settings
from granian.log import LogLevels

from tools.errors import ValidationFailed

# How long a stopping worker may take to finish the requests that it has.
MAX_OPEN_FILES = 65_536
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
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, MAX_OPEN_FILES) if most > 0 else MAX_OPEN_FILES, most))
    # Workers inherit these. glibc's arenas, eight to a core, would each keep what their threads have freed.
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")
    # On Linux, a thread that is woken then waits its turn. Otherwise Granian's I/O thread would interrupt the event
    # loop for each reply, whenever the two share a core.
    with suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    server = Granian(
        "toolplane.asgi:application",
        address=host,
        port=port,
        interface=Interfaces.ASGI,
        loop=Loops.uvloop,
        http=HTTPModes.http1,
        websockets=False,
        workers=workers,
        backlog=16_384,
        # A request that waits holds only memory and its socket, and the gateway sheds calls long before this.
        backpressure=MAX_OPEN_FILES,
        http1_settings=HTTP1Settings(header_read_timeout=1000 * settings.CLIENT_TIMEOUT_SECONDS),
        respawn_failed_workers=True,
        respawn_interval=0.5,
        workers_kill_timeout=SHUTDOWN_SECONDS,
        log_level=LogLevels.error,
        log_dictconfig=settings.LOGGING,
    )
    # Granian's own loader puts the working directory first on the path, where a `tools` folder would hide ours.
    server.serve(target_loader=partial(start_worker), wrap_loader=False)


def start_worker() -> Callable[..., Any]:
    from toolplane.asgi import application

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
