from argparse import ArgumentParser
from typing import Any

from toolplane.management.installation import check_initialised
from toolplane.management.manifests import KindCommand
from tools.manifests import stored


class Command(KindCommand):
    help = "Applies, validates, shows and deletes tools."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommands(parser)
        self.add_verbs(add, "MCPTool")
        add(self.describe).add_argument("name")

    def describe(self, **options: Any) -> None:
        """Shows a tool's whole manifest: of its serving version, or of NAME@VERSION."""
        check_initialised()
        self.show(max(stored.get("MCPTool", options["name"]), key=lambda row: row.serving).document())
