"""Picks the kind of login that a bearer token is."""

from django.conf import settings

from tools.identity.callers import Login
from tools.identity.jwts import Jwt, Verifier
from tools.identity.tokens import ApiToken


def login_for(token: str, verifier: Verifier) -> Login:
    if token.count(".") == 2 and token != settings.API_AUTH_TOKEN:
        return Jwt(token, verifier)
    return ApiToken(token)
