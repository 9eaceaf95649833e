"""Limits guesses at staff passwords, across all workers.

A browser that has signed in before carries a signed cookie, and with it an allowance of its own, so strangers
cannot lock its user out. A refused attempt is not counted, so no limit outlasts the window.
"""

import ipaddress
import secrets
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from toolplane.models import LoginAttempt
from tools.keys import keyed_digest

WINDOW = timedelta(minutes=10)
PER_CLIENT_AND_NAME, PER_ADDRESS, PER_NAME = 5, 30, 50
COOKIE = "toolplane_browser"
COOKIE_AGE = timedelta(days=365)


@dataclass(frozen=True, slots=True)
class Attempt:
    # Its rows, and the bucket of this client with this name.
    ids: list[int]
    own_bucket: str

    def forgive(self) -> None:
        (LoginAttempt.objects.filter(pk__in=self.ids) | LoginAttempt.objects.filter(bucket=self.own_bucket)).delete()


def admit(request: HttpRequest, username: str) -> Attempt | None:
    """Counts the attempt before the password is checked, so that parallel guesses cannot exceed a limit."""
    limits = _limits(request, username)
    since = timezone.now() - WINDOW
    recent = LoginAttempt.objects.filter(bucket__in=limits, at__gt=since).values_list("bucket").annotate(Count("id"))
    # Looking first keeps a flood of refused attempts from writing at all.
    if any(count >= limits[bucket] for bucket, count in recent.all()):
        return None
    with transaction.atomic():
        LoginAttempt.objects.filter(at__lte=since).delete()
        ids = [row.pk for row in LoginAttempt.objects.bulk_create(LoginAttempt(bucket=bucket) for bucket in limits)]
    if any(count > limits[bucket] for bucket, count in recent.all()):
        LoginAttempt.objects.filter(pk__in=ids).delete()
        return None
    return Attempt(ids, next(iter(limits)))


def remember_browser(response: HttpResponse, username: str) -> None:
    response.set_signed_cookie(
        COOKIE,
        secrets.token_hex(16),
        salt=_salt(username),
        max_age=COOKIE_AGE,
        path="/admin/login/",
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Strict",
    )


def _limits(request: HttpRequest, username: str) -> dict[str, int]:
    """By digest, since people type passwords into the name's field."""
    if browser := request.get_signed_cookie(COOKIE, None, salt=_salt(username), max_age=COOKIE_AGE):
        limits = {f"browser {browser}": PER_CLIENT_AND_NAME, f"browsers {username}": PER_NAME}
    else:
        address = _address(request)
        limits = {
            f"client {address} {username}": PER_CLIENT_AND_NAME,
            f"address {address}": PER_ADDRESS,
            f"name {username}": PER_NAME,
        }
    return {keyed_digest("login", bucket.encode()): limit for bucket, limit in limits.items()}


def _salt(username: str) -> str:
    """A new password ends the allowance of every browser that knew the old one."""
    user = User.objects.filter(username=username.replace("\0", "")).first()
    return f"{username}:{user.get_session_auth_hash() if user else ''}"


def _address(request: HttpRequest) -> str:
    """Each proxy appends its client's address. Whatever stands before those, the client wrote itself."""
    hops = [*filter(None, request.headers.get("X-Forwarded-For", "").split(",")), request.META["REMOTE_ADDR"]]
    claimed = hops[max(0, len(hops) - 1 - settings.PROXY_COUNT)].strip()
    try:
        address = ipaddress.ip_address(claimed)
    except ValueError:
        return str(request.META["REMOTE_ADDR"])
    if isinstance(address, ipaddress.IPv6Address):
        # One subscriber has a whole /64.
        return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
    return str(address)
