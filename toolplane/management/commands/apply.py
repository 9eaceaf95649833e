from argparse import ArgumentParser
from typing import Any

from toolplane.management.manifests import ManifestCommand


class Command(ManifestCommand):
    help = "Applies a file or folder of manifests, all or nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.add_apply_arguments(parser)

    def run(self, **options: Any) -> None:
        self.apply(**options)
