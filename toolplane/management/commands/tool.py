from argparse import ArgumentParser
from typing import Any

from toolplane.installation import check_initialised
from toolplane.management.manifests import ManifestCommand
from tools.manifests import stored
from tools.manifests.applying import validate_all


class Command(ManifestCommand):
    help = "Applies, validates, shows and deletes tools."
    # `validate` works anywhere, such as in a repository's CI.
    needs_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommands(parser)
        self.add_apply_arguments(add(self._apply))
        add(self.validate).add_argument("-f", "--file", action="append", required=True)
        add(self.get).add_argument("name", nargs="?")
        add(self.describe).add_argument("name")
        self.add_delete_arguments(add(self.delete))

    def _apply(self, **options: Any) -> None:
        """The same as `apply`."""
        check_initialised()
        self.apply(**options)

    def validate(self, **options: Any) -> None:
        """Checks each manifest by itself, with no database. `apply --dry-run` also checks what they name."""
        self.show(
            [{"resource": address, "status": "valid"} for address in validate_all(self.read_documents(options["file"]))]
        )

    def get(self, **options: Any) -> None:
        """Lists tools."""
        check_initialised()
        self.show_resources("MCPTool", options["name"])

    def describe(self, **options: Any) -> None:
        """Shows a tool's whole manifest: of its serving version, or of NAME@VERSION."""
        check_initialised()
        self.show(max(stored.get("MCPTool", options["name"]), key=lambda row: row.serving).document())

    def delete(self, **options: Any) -> None:
        """Deletes one version of a tool."""
        check_initialised()
        self.delete_resource("MCPTool", options["name"], options["which"])
