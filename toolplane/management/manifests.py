"""What `apply`, `get`, `delete` and their twins under `tool` and `plugin` share."""

from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from cachegov.keys.scopes import scope_of
from toolplane.management.base import GatewayCommand
from toolplane.management.installation import check_initialised
from tools.manifests import applying, kinds, stored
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


class KindCommand(ManifestCommand):
    # `validate` works anywhere, such as in a repository's CI.
    needs_database = False

    def add_verbs(self, add: Callable[[Callable[..., None]], ArgumentParser], kind: str) -> None:
        self.add_apply_arguments(add(self._apply))
        add(self.validate).add_argument("-f", "--file", action="append", required=True)
        getter, deleter = add(self.get), add(self.delete)
        getter.add_argument("name", nargs="?")
        self.add_delete_arguments(deleter)
        for parser in (getter, deleter):
            parser.set_defaults(kind=kind)

    def _apply(self, **options: Any) -> None:
        """The same as `apply`."""
        check_initialised()
        self.apply(**options)

    def validate(self, **options: Any) -> None:
        """Checks each manifest by itself, with no database. `apply --dry-run` also checks what they name."""
        valid = applying.validate_all(self.read_documents(options["file"]))
        self.show([{"resource": address, "status": "valid"} for address in valid])

    def get(self, **options: Any) -> None:
        """Lists them, or shows one."""
        check_initialised()
        self.show_resources(options["kind"], options["name"])

    def delete(self, **options: Any) -> None:
        """Deletes one version."""
        check_initialised()
        self.delete_resource(options["kind"], options["name"], options["which"])


def _summary(row: Resource) -> dict[str, Any]:
    manifest = row.manifest
    details: dict[str, Any] = {"version": row.version} if row.version else {}
    if isinstance(manifest, kinds.MCPTool):
        spec = manifest.spec
        life = f"{spec.cache.ttl_seconds} s" if spec.cache.ttl_seconds else "no expiry"
        details |= {
            "module": row.module,
            "serving": row.serving,
            "cache": f"{scope_of(spec)}, {life}" if row.cached else "off",
        }
    elif isinstance(manifest, kinds.Principal | kinds.Group):
        details |= {"tenant": row.tenant, "roles": manifest.spec.roles}
    elif isinstance(manifest, kinds.Source):
        details |= {"type": manifest.spec.type, "url": manifest.spec.url}
    return {"name": row.name, **details, "revision": row.revision, "updated": f"{row.updated_at:%Y-%m-%d %H:%M}"}
