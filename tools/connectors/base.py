"""What a connector is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from msgspec import Struct

from tools.access.context import ExecutionContext
from tools.errors import ValidationFailed
from tools.manifests.kinds import Execution, SourceSpec, ToolSpec
from tools.redaction import redact
from tools.tracing import Trace
from tools.upstream import Upstream
from tools.values.schemas import ArgumentRules, ArgumentSchema

DEFAULT_MAX_BYTES = 16 * 2**20


class Target(Struct, frozen=True):
    """A tool at its source, as one context reaches it."""

    tool: ToolSpec
    source: SourceSpec | None
    environment: str
    context: ExecutionContext

    def secrets_in(self, headers: Mapping[str, str]) -> list[str]:
        """The credential, as it was sent."""
        credential = self.context.credential
        return [headers[credential.header].removeprefix(credential.prefix)] if credential else []


class Call(Struct, frozen=True):
    target: Target
    schema: ArgumentSchema
    # Members are sorted at every depth, as in the key.
    arguments: dict[str, Any]
    # On the monotonic clock.
    deadline: float
    trace: Trace
    # A digest of who shares this result and under what policy. Page cursors are bound to it.
    audience: str
    # A digest of the principal and its rights. It keeps state at an upstream apart, and must never be sent.
    owner: str
    # The result goes through redaction or plugins. An error's text does not, so it must then quote no data.
    is_filtered: bool = False
    # Runs the `raw_response` plugins, if there are any. Its second argument gives the value if they all fail.
    process_raw: Callable[[dict[str, Any], Callable[[], Any]], Awaitable[Any]] | None = None


class Selection(Struct, frozen=True):
    """A whole reply, and the path to the result in it. Redaction reads the names that stand outside the result."""

    document: Any
    path: str | None


class SourceResult(Struct, frozen=True):
    value: Any
    # The value is a whole MCP result (`content`, `structuredContent`, `isError`), to be passed through.
    is_mcp: bool = False
    row_count: int | None = None
    truncated: bool = False
    source_time: str | None = None
    # What `Connector.still_holds` needs in order to vouch for this result later. None: no check is needed.
    proof: bytes | None = None
    # Caps the entry's life, whatever the tool's TTL.
    max_age: float | None = None
    # Why this result must not be stored, nor given to a request that arrived after its computation began.
    unstorable: str | None = None
    # The source has only accepted the call, so a write may take effect later.
    is_pending: bool = False
    upstream: Upstream | None = None
    selection: Selection | None = None
    # The reply as it came, if `raw_response` plugins have made the value of it.
    unprocessed: bytes | None = None


@dataclass(frozen=True, slots=True)
class SourceState:
    """Facts about a source that go into the key."""

    schema_version: str = ""
    watermark: str = ""


@dataclass(frozen=True, slots=True)
class Finding:
    """One line of `source check`."""

    level: Literal["ok", "warning", "error"]
    subject: str
    message: str


class Uncacheable(Exception):
    """The cache must be bypassed for this call. `reason` is a short, stable name, and `cause` is for the log."""

    def __init__(self, reason: str, cause: str = "") -> None:
        self.reason, self.cause = reason, cause


class SourceClient(ABC):
    """One source's connections, and all else that is kept about it. It lives on the event loop, and must not block.

    Failures are `GatewayError`s.
    """

    @abstractmethod
    async def run(self, call: Call) -> SourceResult:
        """It is cancelled at the call's deadline and, if it only reads, when nobody waits for it any more."""

    @abstractmethod
    async def inspect(self, name: str, source: SourceSpec, context: ExecutionContext) -> list[Finding]:
        """Connects to the source, and reports on it."""

    async def source_state(self, target: Target) -> SourceState | None:
        """Asked before each cached call, so it must be quick. May raise `Uncacheable`."""
        return None

    async def still_holds(self, target: Target, proof: bytes, since: float) -> bool:
        """Whether a result is still right, by a check begun after `since` (monotonic). May raise `Uncacheable`."""
        return False

    async def close(self) -> None:  # noqa: B027
        """After its last call, when the source is edited or deleted or the runtime ends."""


@dataclass(frozen=True, slots=True)
class Tracking:
    """What `source track` and `source untrack` print or run."""

    install: str
    remove: str
    # What the operator should know once it is installed.
    note: str
    # Takes an administrator's URL, and one of the two scripts.
    run: Callable[[str, str], None]


class Connector(ABC):
    """Failures are `GatewayError`s. The `check_*` methods raise `FieldError`, and do no I/O.

    Its module is imported just to read a manifest, so it leaves a slow driver to the methods that need it.
    """

    source_shape: ClassVar[type[SourceSpec]] = SourceSpec
    execution_shape: ClassVar[type[Execution]] = Execution
    needs_source: ClassVar[bool] = True
    # A credential travels in a header, so a manifest must say in which form.
    needs_auth_type: ClassVar[bool] = False
    # The source may remember things about each client, which no key holds.
    keeps_sessions: ClassVar[bool] = False
    # It runs `Call.process_raw`.
    runs_raw_plugins: ClassVar[bool] = False
    # Without a TTL, a reply says for how long it may be kept.
    follows_cache_headers: ClassVar[bool] = False

    def check_source(self, source: SourceSpec) -> None:  # noqa: B027
        """Rules that the source's shape cannot state."""

    def check_tool(self, tool: ToolSpec) -> None:  # noqa: B027
        """Rules that the execution's shape cannot state."""

    @abstractmethod
    def open(self, source: SourceSpec | None) -> SourceClient:
        """Makes no connection yet."""

    def check_pair(self, tool: ToolSpec, source: SourceSpec) -> None:  # noqa: B027
        """Rules that need both a tool and its source."""

    def input_schema(self, tool: ToolSpec) -> dict[str, Any]:
        return {"type": "object", "properties": {}, **tool.input_schema}

    def argument_rules(self, tool: ToolSpec) -> ArgumentRules:
        return ArgumentRules()

    def own_address(self, tool: ToolSpec) -> str | None:
        """The whole URL that a tool calls, if it names one itself."""
        return None

    def has_source_state(self, source: SourceSpec) -> bool:
        """Whether the key needs facts that only the source can give."""
        return False

    def notices_changes(self, source: SourceSpec) -> str:
        """Continues "Changes are noticed", in the admin."""
        return "by TTL and flushes"

    def tracking(self, source: SourceSpec, environment: str) -> Tracking:
        raise ValidationFailed(f"A source of the type {source.type} cannot be tracked.")

    def prune(self, name: str, source: SourceSpec) -> None:  # noqa: B027
        """Called once a minute, to trim what `tracking` keeps at the source. It logs its own failures."""

    def sees_every_write(self, source: SourceSpec) -> bool:
        """Whether each hit is checked against the source, so that a write needs no flush."""
        return False

    def object_class(self, tool: ToolSpec) -> str:
        """The class of cached object that the tool's results belong to: `result` or `schema`."""
        return "result"

    def redact(self, value: Any, fields: tuple[str, ...]) -> tuple[Any, set[str]]:
        """The value without those fields, and which of them it had."""
        return redact(value, fields)

    def structured(self, value: Any) -> Any:
        """The part of a result that the `outputSchema` describes."""
        return value
