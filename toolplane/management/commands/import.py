import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from toolplane.management.base import GatewayCommand
from tools.errors import ValidationFailed
from tools.importers.drafts import Destination, Draft, find_destination
from tools.importers.openapi.importer import Selection, import_openapi
from tools.manifests.documents import MAX_FILE_BYTES, read_file
from tools.manifests.kinds import SourceType


class Command(GatewayCommand):
    help = "Prints manifests for the tools of an existing service. Review them, then apply them."
    default_format = "yaml"

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommands(parser)
        openapi = add(self.openapi)
        openapi.add_argument("file", help="A JSON or YAML file, or - for standard input")
        openapi.add_argument("--tag", action="append", default=[], help="Only operations with this tag")
        openapi.add_argument(
            "--path", action="append", default=[], help="Only this path and those below; * is a wildcard"
        )
        for each in (openapi, add(self.mcp)):
            each.add_argument("--source", required=True, help="If it does not exist, its manifest is printed too")
            each.add_argument("--module", required=True)
            each.add_argument("--prefix", default="", help="Put before each tool's name")
            each.add_argument("--url", help="The address of a new source")
            each.add_argument("--credential-ref", help="The variable that holds a new source's credential")

    def openapi(self, **options: Any) -> None:
        """Reads an OpenAPI 3.0 or 3.1 document."""
        file = options["file"]
        data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1) if file == "-" else read_file(Path(file))
        selection = Selection(options["tag"], options["path"])
        self._report(import_openapi(data, "stdin" if file == "-" else file, _destination("http", options), selection))

    def mcp(self, **options: Any) -> None:
        """Asks an MCP server for its tools."""
        from tools.importers.mcp import import_mcp

        self._report(import_mcp(_destination("mcp", options)))

    def _report(self, draft: Draft) -> None:
        for note in dict.fromkeys(draft.notes):
            self.tell(f"Note: {note}")
        for subject, reason in draft.skipped:
            self.tell(f"Skipped {subject}: {reason}.")
        if not draft.tools:
            raise ValidationFailed("There is no tool to import.", "Check the reasons above, and any --tag or --path.")
        self.show_manifests(draft.manifests)
        self.tell(f"{len(draft.tools)} imported, {len(draft.skipped)} skipped. Review the cache settings, then apply.")


def _destination(source_type: SourceType, options: dict[str, Any]) -> Destination:
    return find_destination(
        source_type, *(options[name] for name in ("source", "module", "prefix", "url", "credential_ref"))
    )
