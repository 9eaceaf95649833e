"""The one way to change control state."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.db import transaction

from tools.models import Change, Counter, random_id

# A request may use any read of the counter that began less than this long before it arrived. A change
# waits this long after its commit, so every request that starts after it returns sees it.
READ_WINDOW_SECONDS = 0.02


@dataclass(slots=True)
class PendingChange:
    number: int
    touched: set[str] = field(default_factory=set)


@contextmanager
def change(*, wait: bool = True) -> Iterator[PendingChange]:
    """A transaction that raises the counter. Add to `touched` the topic of everything it alters."""
    with transaction.atomic():
        counter = Counter.objects.select_for_update().get()
        draft = PendingChange(counter.value + 1)
        yield draft
        Change.objects.create(number=draft.number, previous_nonce=counter.nonce, touched=sorted(draft.touched))
        Counter.objects.update(value=draft.number, nonce=random_id())
        if wait:
            transaction.on_commit(outlast_read_windows)


def outlast_read_windows() -> None:
    time.sleep(READ_WINDOW_SECONDS)
