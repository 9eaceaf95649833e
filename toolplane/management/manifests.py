"""What `apply`, `get`, `delete` and their twins under `tool` share."""

from argparse import ArgumentParser
from typing import Any

from cachegov.scopes import scope_of
from toolplane.management.base import GatewayCommand
from tools.manifests import applying, stored
from tools.models import Resource


class ManifestCommand(GatewayCommand):
    def add_apply_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "-f", "--file", action="append", required=True, help="A file, a folder, or - for standard input"
        )
        parser.add_argument("--dry-run", action="store_true", help="Show the difference, and change nothing")

    def add_delete_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("which", nargs="?", metavar="version")
        parser.add_argument("--hard", "--yes", "-y", action="store_true", help="Accepted for ERPBridge's scripts")

    def apply(self, **options: Any) -> None:
        dry_run = options["dry_run"]
        report = applying.apply(self.read_documents(options["file"]), self.actor, dry_run=dry_run)
        for warning in report.warnings:
            self.stderr.write(f"Warning: {warning}")
        steps = [
            {
                "resource": step.manifest.address,
                "action": step.action,
                **({"difference": step.difference} if dry_run else {}),
            }
            for step in report.steps
        ]
        if self.format != "table":
            self.show(steps)
            return
        for step in steps:
            self.stdout.write(
                f"{step['resource']} {step['action']}{' (dry run)' * dry_run}\n{step.get('difference', '')}"
            )

    def show_resources(self, kind: str, name: str | None) -> None:
        rows = stored.get(kind, name) if name else stored.find(kind)
        if self.format == "table":
            self.show([_summary(row) for row in rows])
        elif name and len(rows) == 1:
            self.show(rows[0].document())
        else:
            self.show_manifests([row.document() for row in rows])

    def delete_resource(self, kind: str, name: str, version: str | None) -> None:
        stored.delete(kind, name, version, self.actor)
        self.show({"kind": kind, "name": name, "action": "deleted"})


def _summary(row: Resource) -> dict[str, Any]:
    spec = row.manifest.spec
    details: dict[str, Any] = {"version": row.version} if row.version else {}
    if row.kind == "MCPTool":
        life = f"{spec.cache.ttl_seconds} s" if spec.cache.ttl_seconds else "no expiry"
        details |= {
            "module": row.module,
            "serving": row.serving,
            "cache": (row.cached and f"{scope_of(spec)}, {life}") or "off",
        }
    elif row.kind in ("Principal", "Group"):
        details |= {"tenant": row.tenant, "roles": spec.roles}
    elif row.kind == "Source":
        details |= {"type": spec.type, "url": spec.url}
    return {"name": row.name, **details, "revision": row.revision, "updated": f"{row.updated_at:%Y-%m-%d %H:%M}"}
