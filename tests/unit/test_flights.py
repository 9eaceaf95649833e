"""Single flight within a process, on forced schedules."""

import asyncio
from time import monotonic

import pytest

from cachegov.coalescing import flights
from cachegov.coalescing.flights import Flight, Flights


class Airport:
    """Each flight's work ends when the test resolves its future in `started`."""

    def __init__(self, loop):
        self.loop, self.flights, self.started, self.wanted_elsewhere = loop, Flights(), [], False

    def call(self, key="a", not_before=None):
        async def caller():
            flight = self.flights.find(key, not_before=not_before)
            flight = flight or Flight(self._work(), self._is_wanted, is_fresh=not_before is not None)
            with self.flights.join(key, flight):
                return await flight.result()

        return self.loop.start(caller())

    def leave(self, caller):
        caller.cancel()
        self.loop.settle()

    async def _work(self):
        self.started.append(asyncio.get_running_loop().create_future())
        return await self.started[-1]

    async def _is_wanted(self):
        return self.wanted_elsewhere


@pytest.fixture
def airport(loop):
    return Airport(loop)


def test_callers_of_one_key_share_one_piece_of_work_and_other_keys_do_not(loop, airport):
    callers = [airport.call(key) for key in "aab"]
    for work, value in zip(airport.started, ("first", "second"), strict=True):
        work.set_result(value)
    assert [loop.run(caller) for caller in callers] == ["first", "first", "second"]


def test_a_failure_reaches_every_caller_and_the_next_one_starts_anew(loop, airport):
    callers = airport.call(), airport.call()
    airport.started[0].set_exception(KeyError())
    loop.settle()
    assert [type(caller.exception()) for caller in callers] == [KeyError] * 2
    airport.call()
    assert len(airport.started) == 2


def test_the_work_outlives_its_leader_and_ends_with_its_last_caller(airport):
    leader, waiter = airport.call(), airport.call()
    airport.leave(leader)
    assert not airport.started[0].done()
    airport.leave(waiter)
    assert airport.started[0].cancelled()


def test_a_caller_who_comes_as_the_last_one_leaves_gets_work_of_its_own(loop, airport):
    airport.call().cancel()
    late = airport.call()
    airport.started[1].set_result("own")
    assert (loop.run(late), airport.started[0].cancelled()) == ("own", True)


def test_work_goes_on_only_while_another_process_waits_for_it(loop, airport, monkeypatch):
    monkeypatch.setattr(flights, "RECHECK_SECONDS", 0)
    airport.wanted_elsewhere = True
    airport.leave(airport.call())
    assert not airport.started[0].done()
    airport.wanted_elsewhere = False
    loop.until(airport.started[0].cancelled)


def test_a_fresh_call_shares_only_fresh_work_that_began_after_it_arrived(loop, airport):
    arrived = monotonic()
    ordinary, fresh, twin = airport.call(), airport.call(not_before=arrived), airport.call(not_before=arrived)
    later, follower = airport.call(not_before=monotonic()), airport.call()
    for number, work in enumerate(airport.started):
        work.set_result(number)
    assert [loop.run(each) for each in (ordinary, fresh, twin, later, follower)] == [0, 1, 1, 2, 2]
