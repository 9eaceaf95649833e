"""Finds, exports and deletes stored manifests."""

from django.utils import timezone

from tools.control.changes import change
from tools.credentials import has_control_character
from tools.errors import Conflict, NotFound, ValidationFailed
from tools.manifests import kinds
from tools.manifests.history import History
from tools.manifests.references import is_implicit
from tools.models import Resource, Token, Tool


def find(kind: str, name: str | None = None, version: str | None = None) -> list[Resource]:
    """The resources of a kind, narrowed by whatever is given. A tool or plugin may be `name@version`."""
    if has_control_character(f"{name}{version}"):
        return []
    if name and "@" in name and kind in ("MCPTool", "Plugin"):
        name, _, version = name.partition("@")
    wanted = {"kind": kind, "name": name, "version": version}
    return list(
        Resource.objects.filter(**{key: value for key, value in wanted.items() if value}).order_by("name", "id")
    )


def get(kind: str, name: str, version: str | None = None) -> list[Resource]:
    if name and (rows := find(kind, name, version)):
        return rows
    raise NotFound(f"{kinds.address(kind, name, version or '')} does not exist.")


def export() -> list[Resource]:
    order = list(kinds.KINDS)
    # One query, so that a change made meanwhile cannot leave the export half old and half new.
    return sorted(Resource.objects.order_by("name", "id"), key=lambda row: order.index(row.kind))


def delete(kind: str, name: str, version: str | None, actor: str) -> None:
    """Approvals and tokens go with what they belong to. Anything else that names the resource stops this."""
    with change() as draft:
        row, *others = get(kind, name, version)
        if others:
            versions = ", ".join(each.version for each in (row, *others))
            raise ValidationFailed(f"{name} has several versions: {versions}.", "Name the one to delete.")
        heir = Tool.objects.filter(name=row.name).exclude(pk=row.pk).order_by("id").first() if row.serving else None
        targets = [row.address] + ([kinds.address(kind, row.name)] if row.serving and not heir else [])
        dependents = [] if is_implicit(row.address) else list(Resource.objects.filter(links__target__in=targets))
        if users := [each.address for each in dependents if each.kind != "Approval"]:
            more = f" and {len(users) - 5} more" if len(users) > 5 else ""
            raise Conflict(f"{row.address} is used by {', '.join(users[:5])}{more}.", "Change or delete those first.")

        history = History(draft, actor)
        for each in (*dependents, row):
            history.note(each, "deleted", each.manifest, None)
            each.delete()
        if heir:
            Tool.objects.filter(pk=heir.pk).update(serving=True)
            history.note(heir, "made serving", heir.manifest, heir.manifest)
        if kind == "Principal":
            # Otherwise a new principal of the same name would bring them back.
            Token.objects.filter(principal=row.name, revoked_at=None).update(revoked_at=timezone.now())
        history.save()
