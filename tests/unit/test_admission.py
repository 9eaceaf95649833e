"""Who runs, who waits and who is shed, on forced schedules."""

from contextlib import ExitStack, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachegov.limits import admission
from cachegov.limits.admission import Admission, WaitingLimit
from tools.errors import Overloaded


@pytest.fixture
def gate(monkeypatch):
    monkeypatch.setattr(admission, "MAX_QUEUE_SECONDS", 600)
    return Admission()


def done(calls):
    return [call.done() for call in calls]


def test_one_tenant_gets_three_quarters_of_a_source_and_leaves_the_rest(loop, gate):
    calls = [loop.start(gate.enter("erp", 4, tenant)) for tenant in "aaaabb"]
    assert done(calls) == [True, True, True, False, True, False]
    assert loop.start(gate.enter("other", 4, "a")).done()


def test_tenants_take_turns_however_many_calls_each_has_queued(loop, gate):
    loop.run(gate.enter("erp", 1, "a"))
    queued, order, running = {loop.start(gate.enter("erp", 1, tenant)): tenant for tenant in "aaabc"}, [], "a"
    while queued:
        gate.leave("erp", running)
        loop.settle()
        (admitted,) = (call for call in queued if call.done())
        order.append(running := queued.pop(admitted))
    assert order == list("abcaa")


@pytest.mark.parametrize("cancelled", ["while it waits", "as its turn comes"])
def test_a_cancelled_call_passes_its_place_on(loop, gate, cancelled):
    loop.run(gate.enter("erp", 1, "a"))
    leaver, stayer = loop.start(gate.enter("erp", 1, "a")), loop.start(gate.enter("erp", 1, "a"))
    steps = [leaver.cancel, lambda: gate.leave("erp", "a")]
    for step in steps if cancelled == "while it waits" else reversed(steps):
        step()
    loop.settle()
    assert (leaver.cancelled(), stayer.done(), loop.start(gate.enter("erp", 1, "a")).done()) == (True, True, False)


def test_a_call_that_has_queued_too_long_is_shed_and_holds_nothing(loop, gate, monkeypatch):
    monkeypatch.setattr(admission, "MAX_QUEUE_SECONDS", 0.001)
    loop.run(gate.enter("erp", 1, "a"))
    with pytest.raises(Overloaded):
        loop.run(gate.enter("erp", 1, "b"))
    gate.leave("erp", "a")
    assert loop.start(gate.enter("erp", 1, "c")).result() is None


def fill(stack, limit, source, tenant):
    before = limit.taken
    with suppress(Overloaded):
        while True:
            stack.enter_context(limit.take(source, tenant))
    return limit.taken - before


def test_a_tenant_and_a_source_each_leave_waiting_places_for_others():
    limit = WaitingLimit(1000)
    with ExitStack() as stack:
        assert [fill(stack, limit, *who) for who in (("erp", "a"), ("erp", "b"), ("crm", "a"))] == [600, 67, 200]
    assert limit.taken == 0


@given(st.integers(1, 200), st.lists(st.tuples(st.sampled_from("xyz"), st.sampled_from("abc")), max_size=9))
def test_the_total_is_never_passed(total, parties):
    limit = WaitingLimit(total)
    with ExitStack() as stack:
        assert sum(fill(stack, limit, *party) for party in parties) <= total
