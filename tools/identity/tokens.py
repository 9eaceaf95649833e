"""API tokens: shown once, and stored as a digest."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from math import inf
from typing import Any

from django.conf import settings
from django.utils import timezone

from tools.control import topics
from tools.control.changes import change
from tools.control.state import ControlState
from tools.credentials import has_control_character
from tools.errors import AuthenticationFailed, NotFound, ValidationFailed
from tools.identity.callers import BOOTSTRAP, SCOPES, Caller, load_caller, load_principal, resolve_roles
from tools.manifests.kinds import PRODUCTION, Label, Name, PrincipalSpec, Shape
from tools.manifests.parsing import convert
from tools.models import Group, Principal, Revision, Token

PREFIX = "tp_"
# Databases limit the parameters of one statement.
_NAMES_PER_QUERY = 900


class ApiToken:
    __slots__ = ("_digest",)

    def __init__(self, secret: str) -> None:
        self._digest = _digest(secret)

    async def caller(self, state: ControlState, *, fresh: bool = False) -> Caller:
        caller: Caller | None = None if fresh else state.memo.get(self._digest)
        if caller is None:
            caller = await state.load(self._digest, self._load, fresh=fresh)
        if caller is None or caller.expires_at <= time.time():
            raise AuthenticationFailed("The token is unknown, expired or revoked.")
        return caller

    def _load(self, read: set[str]) -> Caller | None:
        if settings.API_AUTH_TOKEN and hmac.compare_digest(self._digest, _digest(settings.API_AUTH_TOKEN)):
            return load_caller(BOOTSTRAP, PrincipalSpec(), PRODUCTION, ["admin"], "bootstrap", read)
        token = Token.objects.filter(digest=self._digest.hex(), revoked_at=None).first()
        if token is None:
            return None
        read.add(topics.token(token.id))
        spec = load_principal(token.principal, read)
        if spec is None:
            return None
        return load_caller(
            token.principal,
            spec,
            token.environment,
            token.scopes,
            f"token:{token.id}",
            read,
            only_roles=token.roles,
            expires_at=token.expires_at.timestamp() if token.expires_at else inf,
        )


class _Holder(Shape, frozen=True):
    principal: Label
    environment: Name


def issue(
    principal: str,
    actor: str,
    *,
    environment: str = PRODUCTION,
    scopes: Sequence[str] = (),
    roles: Sequence[str] = (),
    expires_at: datetime | None = None,
) -> tuple[Token, str]:
    """The new token and its secret. `roles` narrows the token to some of its principal's roles."""
    convert({"principal": principal, "environment": environment}, _Holder)
    if not set(scopes) <= set(SCOPES):
        raise ValidationFailed(f"scopes: must be among {', '.join(SCOPES)}.")
    if expires_at and (expires_at.year > 9998 or expires_at <= timezone.now()):
        raise ValidationFailed("expiresAt: must be in the future, and before the year 9999.")
    secret = PREFIX + secrets.token_urlsafe(32)
    with change():
        spec = load_principal(principal, set())
        if spec is None:
            raise NotFound(f"There is no active principal named {principal}.", "Apply a Principal manifest first.")
        held = load_caller(principal, spec, environment, (), "", set()).roles
        if lacking := sorted(set(roles) - set(held)):
            raise ValidationFailed(
                f"roles: {principal} does not hold {', '.join(lacking)}.", "Edit the principal first."
            )
        token = Token.objects.create(
            digest=_digest(secret).hex(),
            principal=principal,
            environment=environment,
            scopes=sorted(set(scopes)) or ["mcp"],
            roles=sorted(set(roles)),
            expires_at=expires_at,
        )
        Revision.objects.create(kind="Token", name=token.id, action="created", actor=actor)
    return token, secret


def revoke(token_id: str, actor: str) -> None:
    with change() as draft:
        if has_control_character(token_id) or not Token.objects.filter(id=token_id).exists():
            raise NotFound("There is no token with that id.", "List the tokens to see their ids.")
        if Token.objects.filter(id=token_id, revoked_at=None).update(revoked_at=timezone.now()):
            Revision.objects.create(kind="Token", name=token_id, number=2, action="revoked", actor=actor)
        draft.touched.add(topics.token(token_id))


def describe(token: Token) -> dict[str, Any]:
    return describe_all([token])[0]


def describe_all(tokens: Iterable[Token]) -> list[dict[str, Any]]:
    rows = list(tokens)
    return [
        {
            "id": token.id,
            "name": token.principal,
            "environment": token.environment,
            "scopes": token.scopes,
            "roles": list(roles),
            "onlyRoles": token.roles or None,
            "createdAt": token.created_at,
            "expiresAt": token.expires_at,
            "revokedAt": token.revoked_at,
        }
        for token, roles in zip(rows, held_roles(rows), strict=True)
    ]


def held_roles(tokens: Sequence[Token]) -> list[tuple[str, ...]]:
    """The roles with which each token would call now. One that would be refused has none."""
    principals = _specs(Principal, {token.principal for token in tokens})
    groups = _specs(Group, {name for spec in principals.values() for name in spec.groups})
    now = timezone.now()

    def held(token: Token) -> tuple[str, ...]:
        spec = principals.get(token.principal)
        if spec is None or not spec.active or token.revoked_at or (token.expires_at and token.expires_at <= now):
            return ()
        return resolve_roles(spec, [groups[name] for name in spec.groups if name in groups], token.roles)

    return [held(token) for token in tokens]


def _specs(model: type[Principal | Group], names: set[str]) -> dict[str, Any]:
    listed = list(names)
    return {
        row.name: row.manifest.spec
        for start in range(0, len(listed), _NAMES_PER_QUERY)
        for row in model.objects.filter(name__in=listed[start : start + _NAMES_PER_QUERY])
    }


def _digest(secret: str) -> bytes:
    # The secret has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).digest()
