from argparse import ArgumentParser
from typing import Any

from toolplane.management.manifests import ManifestCommand
from tools.manifests.parsing import kind_named


class Command(ManifestCommand):
    help = "Deletes a resource that nothing else needs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("kind")
        self.add_delete_arguments(parser)

    def run(self, **options: Any) -> None:
        self.delete_resource(kind_named(options["kind"]), options["name"], options["which"])
