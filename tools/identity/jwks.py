"""An identity provider's signing keys, fetched again as they age or rotate."""

import logging
import threading
from functools import lru_cache
from math import inf
from time import monotonic
from typing import Any

from tools.errors import GatewayError, UpstreamUnreachable
from tools.http.transport import Request, send
from tools.values import jsonvalue

# Anyone can present an unknown key id, so that may cause a fetch only this often.
MIN_FETCH_INTERVAL = 1.0
# While the provider is down, known keys are trusted for this long past their refresh.
MAX_STALE_SECONDS = 900
logger = logging.getLogger(__name__)


class KeySet:
    def __init__(self, url: str) -> None:
        self._url = url
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = self._tried_at = -inf
        self._fetching = threading.Lock()

    def candidates(self, key_id: str | None, max_age: float) -> list[dict[str, Any]]:
        usable = bool(self._matching(key_id)) and monotonic() - self._fetched_at < max_age + MAX_STALE_SECONDS
        due = not usable or monotonic() - self._fetched_at > max_age
        # Whoever has a usable key does not queue behind another request's fetch.
        if due and self._fetching.acquire(blocking=not usable):
            try:
                if monotonic() - self._tried_at >= MIN_FETCH_INTERVAL:
                    self._fetch()
            finally:
                self._fetching.release()
        if monotonic() - self._fetched_at > max_age + MAX_STALE_SECONDS:
            raise UpstreamUnreachable(
                "The identity provider's keys cannot be fetched.", "Try again later.", retry_after=1
            )
        return self._matching(key_id)

    def _matching(self, key_id: str | None) -> list[dict[str, Any]]:
        return [key for key in self._keys if key_id is None or key.get("kid") == key_id]

    def _fetch(self) -> None:
        try:
            reply = send(Request("GET", self._url), deadline=monotonic() + 3, max_bytes=2**20)
            keys = jsonvalue.decode(reply.body if reply.status == 200 else b"{}")["keys"]
            self._keys = [key for key in keys if key.get("use", "sig") == "sig"]
            self._fetched_at = monotonic()
        except (GatewayError, ValueError, LookupError, TypeError, AttributeError):
            logger.warning("An identity provider's JWKS could not be fetched.")
        finally:
            self._tried_at = monotonic()


@lru_cache(maxsize=256)
def key_set(url: str) -> KeySet:
    return KeySet(url)
