"""Every setting comes from the environment. docs/operations.md lists the variables."""

import logging
import re
import secrets
import ssl
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from toolplane import __version__
from toolplane.config import environment as env

PACKAGE_DIR = Path(__file__).resolve().parent
# A wheel carries templates/ and fixtures/ inside the package; a checkout has them beside it.
BUNDLE_DIR = PACKAGE_DIR / "bundled" if (PACKAGE_DIR / "bundled").is_dir() else PACKAGE_DIR.parent

_tools = find_spec("tools")
if _tools is None or not _tools.origin or Path(_tools.origin).resolve().parent.parent != PACKAGE_DIR.parent:
    raise env.BadSetting("Another `tools` package hides ToolPlane's. Run from another folder, or correct PYTHONPATH.")

DATA_DIR = env.path("TOOLPLANE_DATA_DIR") or Path("data").absolute()
SECRET_KEY_FILE = DATA_DIR / "secret.key"
try:
    _secret_key = env.text("SECRET_KEY") or SECRET_KEY_FILE.read_text().strip()
except FileNotFoundError:
    _secret_key = ""
except OSError as error:
    raise env.BadSetting(f"TOOLPLANE_DATA_DIR cannot be read: {error.strerror}.") from None
# Until `init` has stored a key, this one lets Django start and no command of ours runs.
HAS_SECRET_KEY = bool(_secret_key)
SECRET_KEY = _secret_key or secrets.token_urlsafe(48)

DATABASES = {"default": env.database("DATABASE_URL", DATA_DIR / "toolplane.sqlite3")}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

REDIS_URL = env.url("REDIS_URL", "redis", "rediss", "unix")
CACHES: dict[str, dict[str, Any]] = {"default": {"BACKEND": "django.core.cache.backends.dummy.DummyCache"}}
if REDIS_URL:
    # Only its client is used: the backend's own methods pickle, and its `clear` empties the whole database.
    CACHES["entries"] = {
        "BACKEND": "django_redis.cache.RedisCache",
        "LOCATION": REDIS_URL,
        "OPTIONS": {
            "CONNECTION_POOL_CLASS": "redis.asyncio.ConnectionPool",
            "PARSER_CLASS": "redis.asyncio.connection.DefaultParser",
            # `RedisConnection` has a deadline of its own, which allows for a busy event loop.
            "CONNECTION_POOL_KWARGS": {"protocol": 2, "socket_timeout": None, "socket_connect_timeout": None},
        },
    }
CACHE_MEMORY_MAX_ENTRIES = env.number("CACHE_MEMORY_MAX_ENTRIES", 10_000)
CACHE_MEMORY_MAX_BYTES = env.number("CACHE_MEMORY_MAX_BYTES", 256 * 2**20)
CACHE_MAX_ENTRY_BYTES = env.number("CACHE_MAX_ENTRY_BYTES", 8 * 2**20)
CACHE_LEASE_SECONDS = env.number("CACHE_LEASE_SECONDS", 5, minimum=1)
FLUSH_GRACE_SECONDS = env.number("FLUSH_GRACE_SECONDS", 30)
AUDIT_RETENTION_DAYS = env.number("AUDIT_RETENTION_DAYS", 30, minimum=1)
AUDIT_SPOOL_MAX_BYTES = env.number("AUDIT_SPOOL_MAX_BYTES", 256 * 2**20, minimum=1)
MAX_BODY_BYTES = env.number("TOOLPLANE_MAX_BODY_BYTES", 2**20, minimum=1024)
MAX_WAITING_CALLS = env.number("TOOLPLANE_MAX_WAITING_CALLS", 50_000, minimum=1)
CLIENT_TIMEOUT_SECONDS = env.number("TOOLPLANE_CLIENT_TIMEOUT_SECONDS", 30, minimum=1)
# One for each pair of caller and tool in use, at about 1 KB.
MAX_REMEMBERED_GRANTS = 65_536

CELERY_BROKER_URL = env.url("CELERY_BROKER_URL", "redis", "rediss", "redis+socket", "amqp", "amqps", "pyamqp")
_broker = urlsplit(CELERY_BROKER_URL or "")
# Left to itself, Celery checks no certificate for Redis, and no host name for AMQP.
_BROKER_TLS = {
    "rediss": {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True},
    "amqps": {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": _broker.hostname},
}
# Celery reads any other word as "none".
if not all(
    re.fullmatch("required|optional|none|CERT_(REQUIRED|OPTIONAL|NONE)", value)
    for value in parse_qs(_broker.query).get("ssl_cert_reqs", [])
):
    raise env.BadSetting("ssl_cert_reqs in CELERY_BROKER_URL must be required, optional or none.")
CELERY = {
    "broker_url": CELERY_BROKER_URL,
    "broker_use_ssl": _BROKER_TLS.get(_broker.scheme, False),
    "broker_connection_max_retries": None,
    "broker_connection_retry_on_startup": True,
    "broker_transport_options": {"socket_connect_timeout": 2, "socket_timeout": 5, "max_retries": 0},
    "task_default_queue": "toolplane",
    "task_acks_late": True,
    "task_reject_on_worker_lost": True,
    "task_ignore_result": True,
    "worker_prefetch_multiplier": 1,
    "worker_hijack_root_logger": False,
    "beat_schedule_filename": str(DATA_DIR / "beat-schedule"),
}

ERP_BASE_URL = env.url("ERP_BASE_URL", "http", "https")
API_AUTH_TOKEN = env.text("API_AUTH_TOKEN")
CREDENTIALS_DIR = env.path("ERPBRIDGE_CREDENTIALS_DIR")
INSECURE_AUTH_ALLOWED_HOSTS = env.items(
    "INSECURE_AUTH_ALLOWED_HOSTS", r"([\w.-]+|\[[0-9a-f:]+\]):[0-9]{1,5}", "host:port"
)

PUBLIC_URL = (env.url("TOOLPLANE_PUBLIC_URL", "http", "https") or "").rstrip("/")
_public = urlsplit(PUBLIC_URL)
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc.lower()}"] if PUBLIC_URL else []
ALLOWED_ORIGINS = CSRF_TRUSTED_ORIGINS + env.items("TOOLPLANE_ALLOWED_ORIGINS", r"[a-z][\w+.-]*://[^/\s]+", "origins")
ALLOWED_HOSTS = [
    *("localhost", "127.0.0.1", "[::1]"),
    *filter(None, [_public.hostname]),
    *env.items("ALLOWED_HOSTS", r"\*|[\w.-]+|\[[0-9a-f:]+\]", "host names"),
]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
# The gateway speaks no TLS itself, so an https address means that a proxy stands in front of it.
PROXY_COUNT = env.number("TOOLPLANE_PROXY_COUNT", int(_public.scheme == "https"))

DEBUG = False
USE_TZ = True
TIME_ZONE = "UTC"
USE_I18N = False
INSTALLED_APPS = [
    "toolplane",
    "cachegov",
    "tools",
    "toolplane.apps.ThemeConfig",
    "unfold.contrib.filters",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
]
ROOT_URLCONF = "toolplane.urls"
# `serve` answers invoke and MCP without these: see asgi.py.
MIDDLEWARE = [
    "toolplane.web.middleware.attach_runtime",
    "django.middleware.security.SecurityMiddleware",
    "toolplane.admin.headers.content_security_policy",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "toolplane.admin.hosts.AdminHostMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BUNDLE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
UNFOLD = {
    "SITE_TITLE": "ToolPlane",
    "SITE_HEADER": "ToolPlane",
    "SITE_URL": None,
    "SITE_ICON": f"{STATIC_URL}toolplane/icon.svg",
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}toolplane/icon.svg"}],
    "STYLES": [f"{STATIC_URL}toolplane/admin.css"],
}
LOGIN_URL, LOGIN_REDIRECT_URL = "admin:login", "admin:index"
SESSION_COOKIE_AGE = 12 * 3600
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]

# Neither package is an installed app, so that commands never import them.
REST_FRAMEWORK: dict[str, Any] = {
    "UNAUTHENTICATED_USER": None,
    "DEFAULT_AUTHENTICATION_CLASSES": ["toolplane.api.management.auth.BearerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["toolplane.api.management.auth.HasScope"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "toolplane.api.management.formats.OneFormat",
    "DEFAULT_PARSER_CLASSES": ["toolplane.api.management.formats.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["toolplane.api.management.formats.JsonRenderer"],
    "DEFAULT_SCHEMA_CLASS": "toolplane.api.management.schema.AutoSchema",
    "EXCEPTION_HANDLER": "toolplane.api.management.errors.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "ToolPlane",
    "VERSION": __version__,
    "OAS_VERSION": "3.1.0",
    "CAMELIZE_NAMES": True,
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
    # An operation's tag is the next part of its path.
    "SCHEMA_PATH_PREFIX": r"/(apis/erpbridge\.io/v1|api)?",
    "PREPROCESSING_HOOKS": ["toolplane.api.management.description.choose_endpoints"],
    "POSTPROCESSING_HOOKS": ["toolplane.api.management.description.add_shapes"],
}

_log_level = (
    env.items("TOOLPLANE_LOG_LEVEL", "debug|info|warning|error", "debug, info, warning or error") or ["info"]
)[0]
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "toolplane.config.logs.JsonFormatter"}},
    "filters": {"exceptions": {"()": "toolplane.config.logs.OnlyExceptions"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    # Libraries stay at WARNING whatever the level, since their chatter quotes URLs and payloads.
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        **{name: {"level": _log_level.upper()} for name in ("toolplane", "cachegov", "tools")},
        # The MCP SDK's warnings and errors quote what a server sent. Its session logs under the name `client`.
        **{name: {"level": logging.CRITICAL + 1} for name in ("mcp", "client", "httpx2", "httpcore2")},
        "django": {"handlers": [], "level": "ERROR"},
        # Django would log each 503 as an error, and quote its path.
        "django.request": {"filters": ["exceptions"]},
        "_granian": {"handlers": [], "propagate": True},
    },
}
