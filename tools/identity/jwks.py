"""An identity provider's signing keys, fetched again as they age or rotate."""

import logging
from math import inf
from time import monotonic
from typing import Any

from tools.concurrency import Shared
from tools.errors import GatewayError, UpstreamUnreachable
from tools.http.client import HttpClient
from tools.http.transport import Request
from tools.values import jsonvalue

# Anyone can present an unknown key id, so that may cause a fetch only this often.
MIN_FETCH_INTERVAL = 1.0
# While the provider is down, known keys are trusted for this long past their refresh.
MAX_STALE_SECONDS = 900
logger = logging.getLogger(__name__)


class KeySet:
    def __init__(self, url: str, http: HttpClient) -> None:
        self._url, self._http = url, http
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = self._tried_at = -inf
        self._fetching: Shared[None] | None = None

    async def candidates(self, key_id: str | None, max_age: float) -> list[dict[str, Any]]:
        usable = bool(self._matching(key_id)) and monotonic() - self._fetched_at < max_age + MAX_STALE_SECONDS
        due = not usable or monotonic() - self._fetched_at > max_age
        if self._fetching and not self._fetching.task.done():
            # Whoever has a usable key does not wait for another request's fetch.
            if not usable:
                await self._fetching.result()
        elif due and monotonic() - self._tried_at >= MIN_FETCH_INTERVAL:
            self._fetching = Shared(self._fetch())
            await self._fetching.result()
        if monotonic() - self._fetched_at > max_age + MAX_STALE_SECONDS:
            raise UpstreamUnreachable(
                "The identity provider's keys cannot be fetched.", "Try again later.", retry_after=1
            )
        return self._matching(key_id)

    def _matching(self, key_id: str | None) -> list[dict[str, Any]]:
        return [key for key in self._keys if key_id is None or key.get("kid") == key_id]

    async def _fetch(self) -> None:
        try:
            reply = await self._http.send_before(monotonic() + 3, Request("GET", self._url), 2**20)
            keys = jsonvalue.decode(reply.body if reply.status == 200 else b"{}")["keys"]
            self._keys = [key for key in keys if key.get("use", "sig") == "sig"]
            self._fetched_at = monotonic()
        except (GatewayError, ValueError, LookupError, TypeError, AttributeError):
            logger.warning("An identity provider's JWKS could not be fetched.")
        finally:
            self._tried_at = monotonic()
