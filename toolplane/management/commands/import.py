import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from toolplane.management.base import GatewayCommand
from tools.errors import ValidationFailed
from tools.importers.drafts import Destination, Draft, find_destination
from tools.importers.openapi.importer import Selection, import_openapi
from tools.importers.policy import Policy
from tools.manifests.documents import MAX_FILE_BYTES, read_file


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
            each.add_argument(
                "--role",
                action="append",
                default=[],
                help="A role that may call the tools (default: the module's name)",
            )
            each.add_argument(
                "--tenant", action="append", default=[], help="A tenant that may call the tools (default: any)"
            )
            each.add_argument("--read-only", action="store_true", help="Import only the tools that read")
            each.add_argument(
                "--read",
                action="append",
                default=[],
                metavar="PATTERN",
                help="The name or path of a POST, or an MCP tool with no hint, that only reads; * is a wildcard",
            )
            each.add_argument(
                "--ttl",
                type=int,
                metavar="SECONDS",
                help="Cache reads for this long; 0 leaves the lifetime to the source",
            )

    def openapi(self, **options: Any) -> None:
        """Reads an OpenAPI 3.0 or 3.1 document."""
        file = options["file"]
        data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1) if file == "-" else read_file(Path(file))
        selection = Selection(options["tag"], options["path"])
        origin = "stdin" if file == "-" else file
        self._report(import_openapi(data, origin, _destination("http", options), _policy(options), selection))

    def mcp(self, **options: Any) -> None:
        """Asks an MCP server for its tools."""
        from tools.importers.mcp import import_mcp

        self._report(import_mcp(_destination("mcp", options), _policy(options)))

    def _report(self, draft: Draft) -> None:
        for note in dict.fromkeys(draft.notes):
            self.tell(f"Note: {note}")
        for subject, reason in draft.skipped:
            self.tell(f"Skipped {subject}: {reason}.")
        if not draft.tools:
            raise ValidationFailed(
                "There is no tool to import.", "Check the reasons above, and any --tag, --path or --read-only."
            )
        self.show_manifests(draft.manifests)
        self.tell(_access(draft.policy))
        self.tell(_caching(draft.policy))
        self.tell(f"{len(draft.tools)} imported, {len(draft.skipped)} skipped. Review them, then apply.")


def _destination(source_type: str, options: dict[str, Any]) -> Destination:
    return find_destination(
        source_type, *(options[name] for name in ("source", "module", "prefix", "url", "credential_ref"))
    )


def _policy(options: dict[str, Any]) -> Policy:
    roles = options["role"] or [options["module"]]
    return Policy(roles, options["tenant"], options["read_only"], options["read"], options["ttl"])


def _access(policy: Policy) -> str:
    tenants = f"the tenant {' or '.join(policy.tenants)}" if policy.tenants else "any tenant"
    return f"The tools are open to callers with the role {' or '.join(policy.roles)}, in {tenants}."


def _caching(policy: Policy) -> str:
    if policy.ttl_seconds is None:
        return "Nothing is cached. To cache reads, give --ttl."
    if policy.ttl_seconds == 0:
        return "Reads are cached for as long as the source says. Where it does not say, they stay until a flush."
    return f"Reads are cached for {policy.ttl_seconds} s."
