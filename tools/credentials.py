"""Secrets for upstream calls. A value is read just before use, and is never kept."""

import os
import re
import stat

from django.conf import settings
from msgspec import Struct

from tools.errors import Misconfigured
from tools.http.addresses import check_private_transport
from tools.keys import keyed_digest
from tools.manifests.kinds import Auth, PluginAuth

MAX_FILE_BYTES = 64 * 1024
_OWN_SECRETS = re.compile(
    r"SECRET_KEY|DATABASE_URL|REDIS_URL|API_AUTH_TOKEN|PGPASSWORD|(TOOLPLANE|DJANGO|CELERY)_.*", re.IGNORECASE
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_PREFIXES = {"bearer": "Bearer ", "basic": "Basic "}


def is_own_secret(ref: str) -> bool:
    return bool(_OWN_SECRETS.fullmatch(ref))


def has_control_character(text: str) -> bool:
    return bool(_CONTROL.search(text))


class Credential(Struct, frozen=True):
    """Where a secret is found and how it is presented. It holds no secret."""

    ref: str
    from_file: bool
    header: str
    prefix: str

    @classmethod
    def of(cls, auth: Auth) -> "Credential | None":
        if auth.credential_ref is None or auth.auth_type == "none":
            return None
        prefix = _PREFIXES.get(auth.auth_type or "", "")
        return cls(auth.credential_ref, auth.credential_source == "file", auth.auth_header, prefix)

    @classmethod
    def of_plugin(cls, auth: PluginAuth) -> "Credential":
        header = "Authorization" if auth.type == "bearer" else auth.header
        return cls(auth.credential_ref, auth.credential_source == "file", header, _PREFIXES.get(auth.type, ""))

    @property
    def version(self) -> str:
        """Differs between processes that hold different secrets, so that they share no entry."""
        return "" if self.from_file else keyed_digest("credential", os.fsencode(os.environ.get(self.ref, "")))[:16]

    def read(self) -> str:
        secret = self._read_file() if self.from_file else os.environ.get(self.ref)
        if secret is None:
            raise self._unusable("is not set")
        if not secret.strip():
            raise self._unusable("is empty")
        if has_control_character(secret):
            raise self._unusable("holds a control character")
        return secret

    def header_for(self, url: str) -> tuple[str, str]:
        check_private_transport(url)
        return self.header, self.prefix + self.read()

    def _read_file(self) -> str:
        if settings.CREDENTIALS_DIR is None:
            raise self._unusable("needs ERPBRIDGE_CREDENTIALS_DIR, which is not set")
        try:
            # O_NONBLOCK: opening a FIFO must not wait for a writer.
            with open(
                settings.CREDENTIALS_DIR / self.ref,
                "rb",
                opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK),
            ) as file:
                if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    raise self._unusable("is not a regular file")
                data = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise self._unusable(f"cannot be read ({error.strerror})") from None
        if len(data) > MAX_FILE_BYTES:
            raise self._unusable("is larger than 64 KiB")
        try:
            return re.sub(r"\r?\n\Z", "", data.decode("utf-8-sig"))
        except UnicodeDecodeError:
            raise self._unusable("is not UTF-8") from None

    def _unusable(self, why: str) -> Misconfigured:
        return Misconfigured(f"The credential {self.ref} {why}.")
