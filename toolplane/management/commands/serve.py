import logging
import os
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core import checks
from django.db import connection

from toolplane import server
from toolplane.management.base import GatewayCommand
from tools.errors import ValidationFailed

logger = logging.getLogger(__name__)


class Command(GatewayCommand):
    help = "The production server: REST, MCP, the admin and its static files."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8080)
        parser.add_argument("--workers", type=int, help="Default: 1 without Redis; with it, one for each core, up to 4")

    def run(self, **options: Any) -> None:
        workers = options["workers"]
        if workers is None:
            workers = min(4, os.cpu_count() or 1) if settings.REDIS_URL else 1
        if workers < 1:
            raise ValidationFailed("--workers must be 1 or more.")
        if workers > 1 and not settings.REDIS_URL:
            logger.warning("Without REDIS_URL, each of the %s workers has a cache and limits of its own.", workers)
        for finding in checks.run_checks(tags=["toolplane"]):
            logger.warning("%s: %s %s", finding.id, finding.msg, finding.hint)
        host, port = server.bind_address(options["host"], options["port"])
        # This process only supervises.
        connection.close()
        getattr(connection, "close_pool", lambda: None)()
        logger.info("Listening on %s:%s with %s worker(s).", host, port, workers)
        server.serve(host, port, workers)
