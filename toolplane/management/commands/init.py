from typing import Any

from django.conf import settings
from django.db import connection

from toolplane.management.base import GatewayCommand
from toolplane.management.installation import initialise


class Command(GatewayCommand):
    help = "Creates the data folder and migrates the control database. Safe to repeat."
    needs_database = False

    def run(self, **options: Any) -> None:
        for change, tools in initialise().items():
            self.tell(f"Note: {change}: {', '.join(tools)}.")
        self.show({"status": "ready", "dataDir": str(settings.DATA_DIR), "database": connection.vendor})
