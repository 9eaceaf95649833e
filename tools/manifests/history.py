"""Records each edit: its revision, what workers must reload, and whose policy version it raises."""

from collections import defaultdict

from tools.control import topics
from tools.control.changes import PendingChange
from tools.manifests import kinds
from tools.manifests.references import references
from tools.models import PolicyVersion, Principal, Resource, Revision, SchemaVersion


class History:
    """Collects the edits of one transaction. `save` writes them."""

    def __init__(self, draft: PendingChange, actor: str) -> None:
        self._draft, self._actor = draft, actor
        self._revisions: list[Revision] = []
        self._policies: defaultdict[str, list[str]] = defaultdict(list)

    def note(self, row: Resource, action: str, before: kinds.Manifest | None, after: kinds.Manifest | None) -> None:
        self._revisions.append(
            Revision(
                kind=row.kind,
                name=row.name,
                version=row.version,
                number=row.revision,
                action=action,
                body=row.body if after else "",
                actor=self._actor,
            )
        )
        touched = self._draft.touched
        touched |= {row.address, kinds.address(row.kind, row.name)}
        if row.kind in ("MCPTool", "Source"):
            touched.add(topics.CATALOG)
        if row.kind == "IdentityProvider":
            touched.add(topics.PROVIDERS)
        manifests = [manifest for manifest in (before, after) if manifest]
        touched |= {topics.links_to(target) for manifest in manifests for target in references(manifest)}

        # A new principal or approval alters nobody's existing rights, so it leaves entries warm.
        if before or row.kind not in ("Principal", "Approval"):
            for tenant in {tenant for manifest in manifests for tenant in _tenants_of(manifest)}:
                self._policies[tenant].append(f"{row.address} {action}")
        if isinstance(after, kinds.Source) and after.spec.schema_version:
            earlier = before.spec.schema_version if isinstance(before, kinds.Source) else None
            if after.spec.schema_version != earlier:
                SchemaVersion.objects.create(source=row.name, version=after.spec.schema_version)

    def save(self) -> None:
        Revision.objects.bulk_create(self._revisions)
        PolicyVersion.objects.bulk_create(
            PolicyVersion(tenant=tenant, summary=", ".join(edits), actor=self._actor)
            for tenant, edits in self._policies.items()
        )
        self._draft.touched |= {topics.policy(tenant) for tenant in self._policies}


def _tenants_of(manifest: kinds.Manifest) -> list[str]:
    match manifest:
        case kinds.Tenant():
            return [manifest.name]
        case kinds.Group() | kinds.Principal():
            return [manifest.spec.tenant]
        case kinds.Approval():
            return list(Principal.objects.filter(name=manifest.spec.principal).values_list("tenant", flat=True))
        case kinds.IdentityProvider():
            return list(manifest.spec.tenants)
    return []
