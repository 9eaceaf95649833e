from typing import Any

from toolplane.management.base import GatewayCommand
from tools.manifests.editors import manifest_schema


class Command(GatewayCommand):
    help = "Prints the JSON Schema of manifests, for editors."
    needs_database = False
    default_format = "json"

    def run(self, **options: Any) -> None:
        self.show(manifest_schema())
