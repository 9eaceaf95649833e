"""What the operator decides about imported tools: who may call them, which of them only read, and what is cached."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from tools.errors import ValidationFailed
from tools.manifests import kinds
from tools.manifests.checks import validate
from tools.manifests.parsing import FieldError, new_document

_OPTIONS = {"allowedRoles": "--role", "tenants": "--tenant", "ttlSeconds": "--ttl"}


@dataclass(frozen=True, slots=True)
class Policy:
    # Never empty, since a tool that lists no role is open to every caller.
    roles: Sequence[str]
    tenants: Sequence[str] = ()
    read_only: bool = False
    read_patterns: Sequence[str] = ()
    # None caches nothing, and 0 leaves the lifetime to the source.
    ttl_seconds: int | None = None

    def __post_init__(self) -> None:
        assert self.roles
        try:
            validate(new_document("MCPTool", "any", {"security": self.security, "cache": self.cache("role")}))
        except FieldError as error:
            raise ValidationFailed(f"{_OPTIONS[str(error.path[2])]}: {error.problem}") from None

    @property
    def security(self) -> dict[str, Any]:
        return {"allowedRoles": list(self.roles)} | ({"tenants": list(self.tenants)} if self.tenants else {})

    def cache(self, scope: kinds.Scope) -> dict[str, Any]:
        """For a tool that reads."""
        return {} if self.ttl_seconds is None else {"enabled": True, "ttlSeconds": self.ttl_seconds, "scope": scope}

    def patterns_matching(self, *names: str) -> set[str]:
        return {pattern for pattern in self.read_patterns if any(fnmatchcase(name, pattern) for name in names)}
