"""A source's URL as libpq options. Nothing that libpq would take from the gateway's own environment is left open."""

import re
from urllib.parse import parse_qsl, unquote, urlsplit

from tools.errors import Misconfigured
from tools.http.addresses import allows_plain_text

_OPTIONS = ("sslmode", "sslrootcert", "channel_binding")
_ENCRYPTED = ("require", "verify-ca", "verify-full")
_SSL_MODES = ("disable", "allow", "prefer", *_ENCRYPTED)
_NOTHING_BORROWED = {
    "hostaddr": "",
    "options": "",
    "passfile": "/dev/null/none",
    "sslcertmode": "disable",
    "gssencmode": "disable",
    "require_auth": "!gss,!sspi",
    "target_session_attrs": "any",
}
_SESSION = {
    "application_name": "toolplane",
    "client_encoding": "UTF8",
    "keepalives_idle": "30",
    "tcp_user_timeout": "30000",
}


def url_problem(url: str) -> str | None:
    """Why `url` cannot be a source's, if it cannot. The answer never quotes it."""
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018 - raises on a port that is not a number
        options = dict(parse_qsl(parts.query, keep_blank_values=True, strict_parsing=True))
    except ValueError:
        return "is not a valid URL."
    if parts.password is not None or "password" in options:
        return "must not hold a password; use security.credentialRef."
    if parts.scheme not in ("postgres", "postgresql") or not (parts.username and parts.hostname and parts.path[1:]):
        return "must have the form postgresql://USER@HOST[:PORT]/DATABASE."
    if "{" in parts.netloc + parts.path:
        return "cannot hold a template. Use identity.role or identity.settings, or a source for each database."
    if not re.fullmatch(r"[\w.:-]+", parts.hostname):
        return "must name one host, reached over TCP."
    if re.search(r"[\x00-\x20\x7f#]|%[01]", url):
        return "must not hold spaces, control characters or a fragment."
    if options.keys() - _OPTIONS:
        return f"may have only these options: {', '.join(_OPTIONS)}."
    if options.get("sslmode", "prefer") not in _SSL_MODES:
        return f"must have one of these as its sslmode: {', '.join(_SSL_MODES)}."
    return None


def login_of(url: str) -> str:
    return unquote(urlsplit(url).username or "")


def database_of(url: str) -> str:
    return unquote(urlsplit(url).path[1:])


def connection_options(url: str, password: str) -> dict[str, str]:
    parts = urlsplit(url)
    needs_tls = bool(password) and not allows_plain_text(url)
    options = dict(parse_qsl(parts.query))
    options.setdefault("sslmode", "verify-full" if needs_tls or options.get("sslrootcert") == "system" else "prefer")
    if needs_tls and options["sslmode"] not in _ENCRYPTED:
        raise Misconfigured(
            "Credentials travel only over TLS, and this source's sslmode permits plain text.",
            "The operator must remove sslmode, or list the host and port in INSECURE_AUTH_ALLOWED_HOSTS.",
        )
    if options["sslmode"] == "verify-full":
        options.setdefault("sslrootcert", "system")
    place = {"host": parts.hostname or "", "port": str(parts.port or 5432), "dbname": database_of(url)}
    return _NOTHING_BORROWED | _SESSION | options | place | {"user": login_of(url), "password": password}
