import asyncio
import fcntl
import os
import secrets
import threading
from argparse import ArgumentParser
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.utils import timezone

from toolplane import server
from toolplane.demo import inventory, tour
from toolplane.demo.environment import ERP_TOKEN_VARIABLE
from toolplane.demo.erp import SampleErp
from toolplane.management.base import GatewayCommand
from toolplane.management.installation import initialise
from tools.errors import Conflict, GatewayError, ValidationFailed
from tools.identity import tokens
from tools.manifests.applying import apply
from tools.manifests.documents import read_path

HOST = "127.0.0.1"
FIXTURES = settings.BUNDLE_DIR / "fixtures"


class Command(GatewayCommand):
    help = "Starts a sample ERP and a gateway with two tenants, gives a short tour, and keeps serving."
    needs_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, help="Default: 8080, or any free port if that is taken")
        parser.add_argument(
            "--postgres",
            metavar="URL",
            help="Show a sample inventory in this database instead. It gets a schema and a role, toolplane_inventory*",
        )

    def run(self, **options: Any) -> None:
        # Only `isolate` sets it. Without that, the demo would replace a real installation's admin password.
        if ERP_TOKEN_VARIABLE not in os.environ:
            raise ValidationFailed("Start the demo as `toolplane demo`, which gives it a database of its own.")
        initialise()
        with (settings.DATA_DIR / "demo.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict("A demo is already running in this folder. Stop it first.") from None
            port = _choose_port(options["port"])
            if options["postgres"]:
                self._apply(FIXTURES / "inventory", inventory.install(FIXTURES / "inventory", options["postgres"]))
                self._serve(port, tour.INVENTORY)
            else:
                erp = SampleErp(FIXTURES / "erp" / "data.json", os.environ[ERP_TOKEN_VARIABLE])
                erp.start()
                self._apply(FIXTURES / "erp", {"url": erp.url})
                self._serve(port, tour.ERP)

    def _apply(self, fixture: Path, source: dict[str, Any]) -> None:
        documents = read_path(fixture / "manifests")
        for document in documents:
            if document.value["kind"] == "Source":
                document.value["spec"].update(source)
        apply(documents, "demo")

    def _serve(self, port: int, route: tour.Route) -> None:
        stops = route.stops
        password = secrets.token_urlsafe(12)
        admin, _ = User.objects.update_or_create(username="admin", defaults={"is_staff": True, "is_superuser": True})
        admin.set_password(password)
        admin.save()
        expiry = timezone.now() + timedelta(days=7)
        issued = {name: tokens.issue(name, "demo", expires_at=expiry)[1] for name in {stop.principal for stop in stops}}
        url = f"http://{HOST}:{port}"

        def guide() -> None:
            try:
                asyncio.run(tour.run_tour(url, stops, issued, self._say))
            except GatewayError as error:
                self.stderr.write(f"Error: {error.message}")
            self._say(
                tour.closing_words(url, password, issued[stops[0].principal], str(settings.DATA_DIR), route.to_try)
            )

        self._say(f"ToolPlane demo: SQLite, the memory cache, and {route.source}.\n\n")
        threading.Thread(target=guide, daemon=True).start()
        server.serve(HOST, port, workers=1)

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()


def _choose_port(asked: int | None) -> int:
    try:
        return server.bind_address(HOST, 8080 if asked is None else asked)[1]
    except ValidationFailed:
        if asked is not None:
            raise
        return server.bind_address(HOST, 0)[1]
