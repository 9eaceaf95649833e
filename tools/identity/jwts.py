"""Callers that an identity provider vouches for."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from cachetools import LRUCache

from tools.control import topics
from tools.control.state import ControlState
from tools.errors import AuthenticationFailed
from tools.http.client import HttpClient
from tools.identity.callers import JWT_PREFIX, Caller, load_caller
from tools.identity.jwks import KeySet
from tools.identity.revocations import is_revoked
from tools.manifests import kinds
from tools.manifests.parsing import FieldError, convert
from tools.models import IdentityProvider
from tools.values import jsonvalue

MAX_TOKEN_LENGTH = 16_384
# Allowed for a provider whose clock is ahead of ours. Expiry gets none.
CLOCK_SKEW_SECONDS = 30


class _Claimed(kinds.Shape, frozen=True):
    """What a JWT says about its holder. Two JWTs that say the same are the same caller."""

    sub: kinds.Label
    rights: kinds.PrincipalSpec
    sid: kinds.Label | None = None


@dataclass(frozen=True, slots=True)
class _Verified:
    provider: kinds.IdentityProvider
    key: dict[str, Any]
    claimed: _Claimed
    identity: bytes
    expires_at: float


class Verifier:
    """Checks signatures, and remembers each JWT that passed for as long as its provider and key stand."""

    def __init__(self, http: HttpClient) -> None:
        self._http = http
        self._verified: LRUCache[bytes, _Verified] = LRUCache(10_000)
        self._key_sets: LRUCache[str, KeySet] = LRUCache(256)

    async def verify(self, token: str, accepted: list[kinds.IdentityProvider]) -> _Verified:
        digest = hashlib.sha256(token.encode()).digest()
        known = self._verified.get(digest)
        if known and known.provider in accepted and known.key in await self._keys(known.provider, known.key.get("kid")):
            return known
        header, provider = _read_unverified(token, accepted)
        verified = _check_signature(token, header["alg"], provider, await self._keys(provider, header.get("kid")))
        self._verified[digest] = verified
        return verified

    async def _keys(self, provider: kinds.IdentityProvider, key_id: str | None) -> list[dict[str, Any]]:
        url = provider.spec.jwks_url
        if url not in self._key_sets:
            self._key_sets[url] = KeySet(url, self._http)
        return await self._key_sets[url].candidates(key_id, provider.spec.jwks_cache_seconds)


class Jwt:
    __slots__ = ("_token", "_verifier")

    def __init__(self, token: str, verifier: Verifier) -> None:
        self._token, self._verifier = token, verifier

    async def caller(self, state: ControlState, *, fresh: bool = False) -> Caller:
        verified = await self._verifier.verify(self._token, await providers(state))
        if verified.expires_at <= time.time():
            raise AuthenticationFailed("The JWT has expired.")
        key, load = ("jwt", verified.identity), partial(_load, verified)
        if caller := await (state.load(key, load, fresh=True) if fresh else state.recall(key, load)):
            return caller
        raise AuthenticationFailed("This login was ended, or its subject disabled.")


async def providers(state: ControlState) -> list[kinds.IdentityProvider]:
    return await state.recall(topics.PROVIDERS, _load_providers)


def _load_providers(read: set[str]) -> list[kinds.IdentityProvider]:
    read.add(topics.PROVIDERS)
    return [row.manifest for row in IdentityProvider.objects.order_by("name")]


@contextmanager
def _plain_errors() -> Iterator[None]:
    import jwt  # Slow to import, and most commands never see a JWT.

    try:
        yield
    except jwt.ExpiredSignatureError:
        raise AuthenticationFailed("The JWT has expired.") from None
    except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError):
        raise AuthenticationFailed("The JWT is not valid.") from None


def _read_unverified(
    token: str, accepted: list[kinds.IdentityProvider]
) -> tuple[dict[str, Any], kinds.IdentityProvider]:
    import jwt

    if len(token) > MAX_TOKEN_LENGTH:
        raise AuthenticationFailed("The JWT is longer than 16 KiB.")
    with _plain_errors():
        unverified = jwt.decode_complete(token, options={"verify_signature": False})
        header, provider = unverified["header"], _provider_of(unverified["payload"], accepted)
    if header.get("alg") not in provider.spec.algorithms:
        raise AuthenticationFailed("The JWT's algorithm is not allowed.")
    return header, provider


def _check_signature(
    token: str, algorithm: str, provider: kinds.IdentityProvider, keys: list[dict[str, Any]]
) -> _Verified:
    import jwt

    spec = provider.spec
    with _plain_errors():
        for key in keys:
            if key.get("alg", algorithm) != algorithm:
                continue
            try:
                claims = jwt.decode(
                    token,
                    jwt.PyJWK(key, algorithm),
                    algorithms=[algorithm],
                    issuer=spec.issuer,
                    audience=spec.audience,
                    leeway=CLOCK_SKEW_SECONDS,
                    options={"require": ["exp", "iss", "aud", "sub"]},
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError, jwt.PyJWKError):
                continue
            claimed = _map_claims(claims, spec)
            identity = hashlib.sha256(jsonvalue.canonical([provider, claimed])).digest()
            return _Verified(provider, key, claimed, identity, float(claims["exp"]))
    raise AuthenticationFailed("The JWT is not signed with one of its issuer's keys.")


def _provider_of(claims: dict[str, Any], accepted: list[kinds.IdentityProvider]) -> kinds.IdentityProvider:
    for provider in accepted:
        if provider.spec.issuer == claims.get("iss") and provider.spec.audience in _listed(claims.get("aud")):
            return provider
    raise AuthenticationFailed("The JWT's issuer or audience is not accepted here.")


def _map_claims(claims: dict[str, Any], spec: kinds.IdentityProviderSpec) -> _Claimed:
    mapping = spec.claims
    _check_complete(claims, mapping)
    tenant = _claim(claims, mapping.tenant)
    if type(tenant) not in (str, int) or str(tenant) not in spec.tenants:
        raise AuthenticationFailed("The JWT names no tenant that its issuer may speak for.")
    found = {name: _claim(claims, path) for name, path in mapping.attributes.items()}
    attributes = {name: value for name, value in found.items() if value is not None}
    # A claim that we cannot read must not fall back to the tenant's value, which may be wider.
    if not all(isinstance(item, str | int | float) for value in attributes.values() for item in _listed(value)):
        raise AuthenticationFailed("A claim that is mapped to an attribute is not a scalar or a list of scalars.")
    rights = {
        "tenant": tenant,
        "roles": _listed(_claim(claims, mapping.roles)),
        "groups": _listed(_claim(claims, mapping.groups)),
        "attributes": attributes,
    }
    try:
        return convert({"sub": claims["sub"], "sid": claims.get("sid"), "rights": rights}, _Claimed)
    except FieldError as error:
        raise AuthenticationFailed(f"The JWT's claims cannot be used: {error.message}") from None


def _check_complete(claims: dict[str, Any], mapping: kinds.ClaimMapping) -> None:
    """A claim that is held elsewhere is not an absent one: without it, the tenant's wider attributes would apply."""
    # OpenID Connect's aggregated and distributed claims.
    names = claims.get("_claim_names")
    elsewhere = list(names if isinstance(names, dict) else _listed(names))
    # Entra's mark for groups that do not fit in a URL.
    if claims.get("hasgroups") and not claims.get("groups"):
        elsewhere.append("groups")
    for path in filter(None, (mapping.tenant, mapping.roles, mapping.groups, *mapping.attributes.values())):
        if path in elsewhere or (path not in claims and path.partition(".")[0] in elsewhere):
            raise AuthenticationFailed(
                f"The JWT does not carry its {path} claim, but only says that it is held elsewhere "
                "(_claim_names or hasgroups), as happens when a user has too many groups.",
                "Have the identity provider put the claim in the token, such as by sending only this application's "
                "groups.",
            )


def _claim(claims: dict[str, Any], path: str | None) -> Any:
    if path is None or path in claims:
        return claims.get(path or "")
    value: Any = claims
    for step in path.split("."):
        if value and not isinstance(value, dict):
            raise AuthenticationFailed(f"The JWT's {path} claim cannot be read: what should hold it is not an object.")
        value = value.get(step) if value else None
    return value


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _load(verified: _Verified, read: set[str]) -> Caller | None:
    provider, claimed = verified.provider, verified.claimed
    if is_revoked(provider.name, "sub", claimed.sub, read):
        return None
    if claimed.sid is not None and is_revoked(provider.name, "sid", claimed.sid, read):
        return None
    name = f"{JWT_PREFIX}{provider.name}:{claimed.sub}"
    return load_caller(name, claimed.rights, provider.spec.environment, ["mcp"], "jwt", read)
