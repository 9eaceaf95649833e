from argparse import ArgumentParser
from typing import Any

from toolplane.management.manifests import ManifestCommand
from tools.manifests.parsing import kind_named


class Command(ManifestCommand):
    help = "Shows the resources of one kind."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("kind", help="tools, sources, tenants, principals, ...")
        parser.add_argument("name", nargs="?")

    def run(self, **options: Any) -> None:
        self.show_resources(kind_named(options["kind"]), options["name"])
