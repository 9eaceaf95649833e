from argparse import ArgumentParser
from typing import Any

from toolplane.management.manifests import KindCommand


class Command(KindCommand):
    help = "Applies, validates, shows and deletes plugins and their bindings."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommands(parser)
        self.add_verbs(add, "Plugin")
        self.add_verbs(self.subcommands(add(self.binding)), "PluginBinding")

    def binding(self, **options: Any) -> None:
        """The same commands for plugin bindings."""
