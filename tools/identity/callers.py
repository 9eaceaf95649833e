"""A caller's rights, resolved from its principal, groups and tenant."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import inf
from typing import Any, Protocol

from tools.control import topics
from tools.control.state import ControlState
from tools.errors import AuthorizationDenied, NotFound
from tools.keys import keyed_digest
from tools.manifests.kinds import PRODUCTION, GroupSpec, PrincipalSpec, address
from tools.models import Approval, Group, PolicyVersion, Principal, Tenant
from tools.values import jsonvalue

# Principals that have no manifest. No local principal can take such a name.
JWT_PREFIX = "jwt:"
BOOTSTRAP = "gateway:bootstrap"
RESERVED_PREFIXES = (JWT_PREFIX, "gateway:")
SCOPES = ("mcp", "metrics", "admin")


@dataclass(frozen=True, slots=True)
class Caller:
    principal: str
    tenant: str
    environment: str
    roles: tuple[str, ...]
    groups: tuple[str, ...]
    # An attribute on which the caller's groups disagree is absent.
    attributes: Mapping[str, Any]
    # Tool name to the time at which its approval runs out.
    approvals: Mapping[str, float]
    scopes: frozenset[str]
    policy_version: str
    # A keyed digest of the roles, groups and attributes.
    rights: str
    # What the audit record says about how the caller signed in: a token's id, `jwt`, or an operator's name.
    via: str
    expires_at: float = inf

    def __hash__(self) -> int:
        return hash(self.principal)

    def check_scope(self, scope: str) -> None:
        if scope not in self.scopes and "admin" not in self.scopes:
            raise AuthorizationDenied(f"This token lacks the {scope} scope.")


class Login(Protocol):
    """A credential that can be resolved again, since rights may change while a call waits."""

    async def caller(self, state: ControlState, *, fresh: bool = False) -> Caller:
        """`fresh` reads the database instead of memory. Call `state.sync` first."""


@dataclass(frozen=True, slots=True)
class Impersonation:
    """An operator calling as a principal, from a command or the admin."""

    principal: str
    operator: str
    environment: str = PRODUCTION

    async def caller(self, state: ControlState, *, fresh: bool = False) -> Caller:
        def load(read: set[str]) -> Caller | None:
            spec = load_principal(self.principal, read)
            return load_caller(self.principal, spec, self.environment, ["mcp"], self.operator, read) if spec else None

        if caller := await state.load(self, load, fresh=fresh):
            return caller
        raise NotFound(f"There is no active principal named {self.principal}.")


def load_principal(name: str, read: set[str]) -> PrincipalSpec | None:
    read.add(address("Principal", name))
    row = Principal.objects.filter(name=name).first()
    return row.manifest.spec if row and row.manifest.spec.active else None


def load_caller(
    name: str,
    spec: PrincipalSpec,
    environment: str,
    scopes: Iterable[str],
    via: str,
    read: set[str],
    *,
    only_roles: Iterable[str] = (),
    expires_at: float = inf,
) -> Caller:
    own_address = address("Principal", name)
    read |= {address("Tenant", spec.tenant), topics.links_to(own_address), *(address("Group", g) for g in spec.groups)}
    tenant = Tenant.objects.filter(name=spec.tenant).first()
    # By tenant too: a JWT may claim any group's name.
    groups = [row.manifest.spec for row in Group.objects.filter(name__in=spec.groups, tenant=spec.tenant)]
    approvals: dict[str, float] = {}
    for row in Approval.objects.filter(links__target=own_address):
        read.add(row.address)
        approval = row.manifest.spec
        until = approval.expires_at.timestamp() if approval.expires_at else inf
        approvals[approval.tool] = max(until, approvals.get(approval.tool, 0))

    roles = resolve_roles(spec, groups, only_roles)
    group_names = tuple(sorted(set(spec.groups)))
    attributes = resolve_attributes(
        spec.attributes, [group.attributes for group in groups], tenant.manifest.spec.attributes if tenant else {}
    )
    return Caller(
        principal=name,
        tenant=spec.tenant,
        environment=environment,
        roles=roles,
        groups=group_names,
        attributes=attributes,
        approvals=approvals,
        scopes=frozenset(scopes),
        policy_version=load_policy_version(spec.tenant, read),
        rights=keyed_digest("rights", jsonvalue.canonical([roles, group_names, attributes])),
        via=via,
        expires_at=expires_at,
    )


def load_policy_version(tenant: str, read: set[str]) -> str:
    read.add(topics.policy(tenant))
    versions = PolicyVersion.objects.filter(tenant=tenant).order_by("-id").values_list("version", flat=True)
    return versions.first() or "initial"


def resolve_roles(spec: PrincipalSpec, groups: Iterable[GroupSpec], only_roles: Iterable[str]) -> tuple[str, ...]:
    held = {*spec.roles, *(role for group in groups for role in group.roles)}
    return tuple(sorted(held.intersection(only_roles) if only_roles else held))


def resolve_attributes(
    own: Mapping[str, Any], of_groups: list[Mapping[str, Any]], of_tenant: Mapping[str, Any]
) -> dict[str, Any]:
    resolved = dict(of_tenant)
    for name in {name for attributes in of_groups for name in attributes}:
        values = [attributes[name] for attributes in of_groups if name in attributes]
        if all(isinstance(value, list) for value in values):
            resolved[name] = [item for value in values for item in value]
        elif len({jsonvalue.encode(value) for value in values}) == 1:
            resolved[name] = values[0]
        else:
            resolved.pop(name, None)
    resolved |= own
    return {
        name: _as_set(value) if isinstance(value, list) else value for name, value in resolved.items() if value != ""
    }


def _as_set(items: list[Any]) -> list[Any]:
    distinct = {jsonvalue.encode(item): item for item in items}
    return sorted(distinct.values(), key=lambda item: (isinstance(item, str), item, str(item)))
