"""Ended logins and disabled subjects.

A `sub` or `sid` belongs to an issuer, so a revocation holds for every provider of that issuer, whatever its name. It
also follows a provider to a new issuer, since an identity server keeps its subjects when its address changes.
"""

from datetime import datetime
from typing import Literal, NamedTuple

from tools.control import topics
from tools.control.changes import change
from tools.errors import NotFound
from tools.manifests import kinds
from tools.manifests.parsing import convert, restore
from tools.models import IdentityProvider, Revision, Revocation

Claim = Literal["sid", "sub"]


class _Request(kinds.Shape, frozen=True):
    provider: kinds.Name
    value: kinds.Label


class _Move(NamedTuple):
    at: datetime
    old_issuer: str
    new_issuer: str


def revoke(provider: str, claim: Claim, value: str, actor: str) -> None:
    """Ends a login (`sid`) or disables a subject (`sub`)."""
    convert({"provider": provider, "value": value}, _Request)
    with change() as draft:
        row = IdentityProvider.objects.filter(name=provider).first()
        if row is None:
            raise NotFound(f"There is no identity provider named {provider}.")
        details = {"issuer": row.manifest.spec.issuer, "actor": actor}
        revocation, _ = Revocation.objects.get_or_create(provider=provider, claim=claim, value=value, defaults=details)
        _record(revocation, "created", actor)
        draft.touched.add(topics.revocation(claim, value))


def lift(provider: str, claim: Claim, value: str, actor: str) -> None:
    """Deletes every revocation that refuses this value at this provider, which may have been deleted."""
    convert({"provider": provider, "value": value}, _Request)
    with change() as draft:
        found = _holding_at(provider, claim, value)
        if not found:
            raise NotFound(f"{provider} has no such revocation.")
        for revocation in found:
            _record(revocation, "deleted", actor)
            revocation.delete()
        draft.touched.add(topics.revocation(claim, value))


def is_revoked(provider: str, claim: Claim, value: str, read: set[str]) -> bool:
    read |= {topics.revocation(claim, value), topics.PROVIDERS}
    return bool(_holding_at(provider, claim, value))


def _holding_at(provider: str, claim: Claim, value: str) -> list[Revocation]:
    candidates = list(Revocation.objects.filter(claim=claim, value=value))
    if not candidates:
        return []
    issuers, moves = _issuer_history()
    return [row for row in candidates if row.provider == provider or issuers.get(provider) in _reach(row, moves)]


def _issuer_history() -> tuple[dict[str, str], list[_Move]]:
    """The last issuer of every provider that has existed, and each change of one, oldest first."""
    issuers: dict[str, str] = {}
    moves = []
    for revision in Revision.objects.filter(kind="IdentityProvider").exclude(body="").order_by("id"):
        issuer = restore(kinds.IdentityProvider, revision.body).spec.issuer
        if issuers.get(revision.name, issuer) != issuer:
            moves.append(_Move(revision.at, issuers[revision.name], issuer))
        issuers[revision.name] = issuer
    return issuers, moves


def _reach(revocation: Revocation, moves: list[_Move]) -> set[str]:
    issuers = {revocation.issuer}
    for move in moves:
        if move.at >= revocation.at and move.old_issuer in issuers:
            issuers.add(move.new_issuer)
    return issuers


def _record(revocation: Revocation, action: str, actor: str) -> None:
    Revision.objects.create(kind="Revocation", name=str(revocation)[:300], action=action, actor=actor)
