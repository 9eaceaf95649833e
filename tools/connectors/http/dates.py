"""The dates in a reply's headers."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache

from tools.http.transport import Reply


def seconds_until(date: str, reply: Reply) -> float | None:
    """By the source's own clock, if the reply shows it. None if `date` is not one."""
    moment = _parse(date)
    return None if moment is None else (moment - (_sent_at(reply) or datetime.now(UTC))).total_seconds()


def apparent_age(reply: Reply) -> float:
    """The least that it can be, since `Date` leaves out the fraction of its second."""
    moment = _sent_at(reply)
    return 0 if moment is None else max((datetime.now(UTC) - moment).total_seconds() - 1, 0)


def source_time(reply: Reply) -> str | None:
    return _as_rfc_3339(reply.headers.get("date", ""))


@lru_cache(maxsize=16)
def _as_rfc_3339(date: str) -> str | None:
    moment = _parse(date)
    return None if moment is None else moment.isoformat().replace("+00:00", "Z")


def _sent_at(reply: Reply) -> datetime | None:
    return _parse(reply.headers.get("date", ""))


@lru_cache(maxsize=16)
def _parse(date: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(date)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
