from typing import Any

from toolplane.management.base import GatewayCommand
from tools.manifests import stored


class Command(GatewayCommand):
    help = "Prints every manifest, in a form that `apply` reads back. Tokens are not included."
    default_format = "yaml"

    def run(self, **options: Any) -> None:
        self.show_manifests([row.document() for row in stored.export()])
