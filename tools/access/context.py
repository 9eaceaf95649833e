"""The execution context: all that a source learns about a caller, and all that is done to its result."""

from msgspec import Struct

from tools.credentials import Credential


class ExecutionContext(Struct, frozen=True):
    """Every field is in the cache key. A connector gets no other fact about the caller that could alter a result."""

    # The source's URL in the caller's environment. For a tool with no source, ERP_BASE_URL or nothing.
    target: str
    credential: Credential | None = None
    headers: tuple[tuple[str, str], ...] = ()
    database_role: str | None = None
    settings: tuple[tuple[str, str], ...] = ()
    redactions: tuple[str, ...] = ()
    # The identity templates in the source's URL and the tool's endpoint, with their values.
    slots: tuple[tuple[str, str], ...] = ()

    @property
    def filters(self) -> list[str]:
        """The names under which the caller's identity is sent."""
        return [name for name, _ in self.headers + self.settings + self.slots] + ["role"] * (
            self.database_role is not None
        )
