"""The shape of every manifest. The validator, the published JSON Schema and the admin all start here."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

from msgspec import Meta, Struct

API_VERSION = "erpbridge.io/v1"
DEFAULT_TENANT = "default"
DEFAULT_TYPE = "http"
PRODUCTION = "production"
DEFAULT_CONCURRENCY = 64
NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$(?!\n)"

Name = Annotated[str, Meta(pattern=NAME_PATTERN, description="up to 128 letters, digits, `_`, `.` and `-`")]
Version = Annotated[
    str,
    Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}$(?!\n)", description="up to 64 letters, digits, `_.+-`"),
]
Label = Annotated[
    str,
    Meta(
        pattern=r"^(?!\s)[^\x00-\x1f\x7f-\x9f]{1,200}$(?!\n)(?<!\s)",
        description="up to 200 characters on one line, with no space at either end",
    ),
]
HeaderName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$(?!\n)", description="an HTTP header's name")]
CredentialRef = Annotated[
    str,
    Meta(
        pattern=r"^[A-Za-z_][A-Za-z0-9_]*$(?!\n)",
        description="the name of a variable or file (letters, digits, `_`), not the secret itself",
    ),
]
ToolPattern = Annotated[
    str, Meta(pattern=r"^[A-Za-z0-9_.*-]{1,128}$(?!\n)", description="a tool's name; `*` is a wildcard")
]
Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Milliseconds = Annotated[int, Meta(ge=1, le=3_600_000)]
Scope: TypeAlias = Literal["shared", "role", "group", "principal"]
Scalar: TypeAlias = str | int | bool | Decimal
# Each value is a scalar or a list of scalars.
Attributes: TypeAlias = dict[Name, Any]


class Shape(Struct, frozen=True, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    """Fields named in `ignored` are accepted and dropped."""

    ignored: ClassVar[tuple[str, ...]] = ()


class Metadata(Shape, frozen=True):
    name: Name
    ignored = ("isActive", "status", "resourceDigest", "admission")


class LabelMetadata(Metadata, frozen=True):
    name: Label


class PluginMetadata(Metadata, frozen=True, omit_defaults=False):
    version: Version = "1.0.0"
    type: Label = "api"


class ToolMetadata(Metadata, frozen=True, omit_defaults=False):
    version: Version = "1.0.0"
    module: Name = "default"
    is_serving: bool = False


class Manifest(Shape, frozen=True):
    metadata: Metadata

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def version(self) -> str:
        return getattr(self.metadata, "version", "")

    @property
    def address(self) -> str:
        return address(self.kind, self.name, self.version)


def address(kind: str, name: str, version: str = "") -> str:
    return f"{kind}/{name}@{version}" if version else f"{kind}/{name}"


class TenantSpec(Shape, frozen=True):
    attributes: Attributes = {}


class Tenant(Manifest, frozen=True):
    spec: TenantSpec = TenantSpec()


class GroupSpec(Shape, frozen=True):
    tenant: Name = DEFAULT_TENANT
    roles: tuple[Label, ...] = ()
    attributes: Attributes = {}


class Group(Manifest, frozen=True):
    metadata: LabelMetadata
    spec: GroupSpec = GroupSpec()


class PrincipalSpec(GroupSpec, frozen=True):
    groups: tuple[Label, ...] = ()
    active: bool = True


class Principal(Manifest, frozen=True):
    metadata: LabelMetadata
    spec: PrincipalSpec = PrincipalSpec()


class ApprovalSpec(Shape, frozen=True):
    principal: Label
    tool: Name
    expires_at: Annotated[datetime, Meta(tz=True)] | None = None


class Approval(Manifest, frozen=True):
    metadata: LabelMetadata
    spec: ApprovalSpec


class ClaimMapping(Shape, frozen=True):
    """Each value names a claim: its full name, or a dotted path such as `realm_access.roles`."""

    tenant: str = "tenant"
    roles: str | None = None
    groups: str | None = None
    attributes: dict[Name, str] = {}


class IdentityProviderSpec(Shape, frozen=True):
    issuer: str
    audience: str
    jwks_url: str
    tenants: Annotated[tuple[Name, ...], Meta(min_length=1)]
    algorithms: Annotated[
        tuple[Literal["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"], ...],
        Meta(min_length=1),
    ] = ("RS256", "ES256")
    claims: ClaimMapping = ClaimMapping()
    environment: Name = PRODUCTION
    jwks_cache_seconds: Annotated[int, Meta(ge=1, le=3600)] = 300


class IdentityProvider(Manifest, frozen=True):
    spec: IdentityProviderSpec


class Auth(Shape, frozen=True):
    auth_type: Literal["bearer", "basic", "api-key", "none"] | None = None
    auth_header: HeaderName = "Authorization"
    credential_ref: CredentialRef | None = None
    credential_source: Literal["env", "file"] = "env"
    credential_version: Label | None = None


class Identity(Shape, frozen=True):
    headers: dict[HeaderName, str] = {}
    role: str | None = None
    settings: dict[str, str] = {}

    @property
    def templates(self) -> list[str]:
        return [*self.headers.values(), *self.settings.values(), *filter(None, [self.role])]


class Environment(Shape, frozen=True):
    url: str
    region: Label | None = None
    security: Auth | None = None


class SourceSpec(Shape, frozen=True):
    """What every source has. Its connector's `source_shape` adds the rest."""

    url: str
    type: str = DEFAULT_TYPE
    region: Label | None = None
    schema_version: Label | None = None
    environments: dict[Name, Environment] = {}
    security: Auth = Auth()
    identity: Identity = Identity()
    max_concurrency: Annotated[int, Meta(ge=1, le=512)] = DEFAULT_CONCURRENCY

    @classmethod
    def of(cls, source: "SourceSpec | None") -> Self:
        """A source, as its own connector knows it."""
        assert isinstance(source, cls)
        return source


class Source(Manifest, frozen=True):
    spec: SourceSpec


class Description(Shape, frozen=True):
    short: str = ""
    when_to_use: tuple[str, ...] | str = ()
    when_not_to_use: tuple[str, ...] | str = ()
    examples: tuple[Any, ...] | str = ()


class Annotations(Shape, frozen=True):
    title: str | None = None
    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None


class Execution(Shape, frozen=True):
    """What every execution has. Its connector's `execution_shape` adds the rest."""

    type: str = DEFAULT_TYPE
    source: Name | None = None
    timeout_ms: Milliseconds = 30_000
    max_bytes: Annotated[int, Meta(ge=1, le=64 * 2**20)] | None = None

    @classmethod
    def of(cls, tool: "ToolSpec") -> Self:
        """A tool's execution, as its own connector knows it."""
        assert isinstance(tool.execution, cls)
        return tool.execution

    def writes(self, said_to_read: bool) -> bool:
        """`said_to_read` is the operator's word, for when the execution itself does not tell."""
        return not said_to_read


class Redaction(Shape, frozen=True):
    field: str
    except_roles: tuple[Label, ...] = ()


class Security(Auth, frozen=True):
    allowed_roles: tuple[Label, ...] = ()
    tenants: tuple[Name, ...] = ()
    requires_approval: bool = False
    data_class: Literal["public", "internal", "pii", "restricted"] | None = None
    redact: tuple[Redaction, ...] = ()


class Cache(Shape, frozen=True):
    enabled: bool = False
    # 0 sets no expiry of ours, and leaves it to the source.
    ttl_seconds: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 0
    is_read_only: bool = False
    scope: Scope | None = None
    # None, on a write, stands for every tool of its source. Empty says that it changes nothing.
    flush_on: tuple[ToolPattern, ...] | None = None
    flush_scope: Literal["all", "tenant"] = "all"


class RateLimit(Shape, frozen=True):
    requests_per_second: Annotated[float, Meta(ge=0.000001, le=1_000_000)]
    burst: Count = 1


class Concurrency(Shape, frozen=True):
    limit: Count
    per_principal: bool = False


class ToolSpec(Shape, frozen=True):
    description: str | Description = ""
    annotations: Annotations = Annotations()
    input_schema: dict[str, Any] = {}
    output_schema: dict[str, Any] | None = None
    execution: Execution = Execution()
    security: Security = Security()
    cache: Cache = Cache()
    rate_limit: RateLimit | None = None
    concurrency: Concurrency | None = None
    routing: dict[str, Any] | None = None
    lifecycle: dict[str, Any] | None = None
    disabled: bool = False

    @property
    def writes(self) -> bool:
        return self.execution.writes(self.cache.is_read_only or self.annotations.read_only_hint is True)


class MCPTool(Manifest, frozen=True):
    metadata: ToolMetadata
    spec: ToolSpec = ToolSpec()


class PluginAuth(Shape, frozen=True):
    type: Literal["bearer", "api-key"]
    credential_ref: CredentialRef
    credential_source: Literal["env", "file"] = "env"
    header: HeaderName = "X-API-Key"


class PluginSpec(Shape, frozen=True):
    endpoint: str
    timeout_milliseconds: Milliseconds = 5000
    auth: PluginAuth | None = None


class Plugin(Manifest, frozen=True):
    metadata: PluginMetadata
    spec: PluginSpec


class Reference(Shape, frozen=True):
    name: Name
    version: Version


class PluginBindingSpec(Shape, frozen=True):
    plugin_ref: Reference
    tool_ref: Reference
    phase: Literal["raw_response", "after_response"] = "after_response"
    priority: int = 0
    failure_policy: Literal["fail", "continue"] = "fail"
    config: dict[str, Any] = {}


class PluginBinding(Manifest, frozen=True):
    spec: PluginBindingSpec


# In the order in which they depend on each other, which is the order of `export`.
KINDS: dict[str, type[Manifest]] = {
    kind.__name__: kind
    for kind in (Tenant, Group, Principal, IdentityProvider, Source, MCPTool, Approval, Plugin, PluginBinding)
}
