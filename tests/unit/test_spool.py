"""The audit spool, with each race forced. Locks belong to open files, so one process can play several workers."""

import fcntl
import os
import random
import signal
import subprocess
import sys

import pytest

from cachegov.audit import spool as spooling
from cachegov.audit.spool import Spool
from tests.support.waiting import at_once
from tools.errors import AuditUnavailable

SEGMENT = 64
WHOLE_SEGMENT = b"x" * (SEGMENT - 1) + b"\n"


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(spooling, "SEGMENT_BYTES", SEGMENT)


@pytest.fixture
def worker(tmp_path):
    return lambda name="ours", segments=1000: Spool(tmp_path, name, segments * SEGMENT)


@pytest.fixture
def left_behind(tmp_path):
    def leave(content, number=0):
        (tmp_path / f"dead-{number:09d}.jsonl").write_bytes(content.ljust(SEGMENT, b"\0"))

    return leave


def loaded(spool):
    spool.rotate()
    contents = [segment.read() for segment in spool.sealed]
    while spool.sealed:
        spool.sealed.popleft().discard()
    return contents


def before_next_lock(monkeypatch, step):
    """Runs `step` between the opening of a file and its locking."""

    def lock(*arguments):
        monkeypatch.setattr(fcntl, "flock", flock)
        step()
        flock(*arguments)

    flock = fcntl.flock
    monkeypatch.setattr(fcntl, "flock", lock)


def test_a_line_that_does_not_fit_goes_whole_into_the_next_segment(worker):
    spool, chance = worker(), random.Random(1)
    lines = [b"x" * chance.randrange(SEGMENT) + b"\n" for _ in range(200)] + [WHOLE_SEGMENT, b"\n"]
    for line in lines:
        spool.append(line, checked=False)
    segments = loaded(spool)
    assert b"".join(segments) == b"".join(lines)
    assert all(segment.endswith(b"\n") for segment in segments)


def test_a_full_spool_refuses_new_work_takes_the_records_of_work_begun_and_recovers(worker, tmp_path):
    spool = worker(segments=2)
    for _ in range(2):
        spool.append(WHOLE_SEGMENT, checked=False)
    for refused in (lambda: spool.append(b"refused\n", checked=False), spool.check):
        with pytest.raises(AuditUnavailable, match="full"):
            refused()
    assert len(list(tmp_path.iterdir())) == 2
    spool.append(b"begun\n", checked=True)
    assert loaded(spool) == [WHOLE_SEGMENT, WHOLE_SEGMENT, b"begun\n"]
    spool.check()


def test_a_full_disk_refuses_work_and_leaves_no_file(worker, tmp_path, monkeypatch):
    spool, write = worker(), os.write
    with monkeypatch.context() as patch, pytest.raises(AuditUnavailable, match="cannot be written"):
        patch.setattr(os, "write", lambda descriptor, data: write(descriptor, data[:10]))
        spool.check()
    assert list(tmp_path.iterdir()) == []
    spool.append(b"later\n", checked=False)
    assert loaded(spool) == [b"later\n"]


def test_lines_written_while_segments_are_loaded_arrive_once_each(worker):
    spool, lines, contents = worker(), [b"%d\n" % number for number in range(2000)], []
    jobs = [lambda first=first: [spool.append(line, checked=True) for line in lines[first::4]] for first in range(4)]
    writers = at_once(jobs)
    while not all(each.done() for each in writers):
        spool.rotate()
        while spool.sealed:
            contents.append((segment := spool.sealed.popleft()).read())
            segment.discard()
    assert sorted(b"".join(contents + loaded(spool)).splitlines(keepends=True)) == sorted(lines)


def test_a_living_workers_segments_are_not_orphans(worker):
    spool = worker()
    for line in (WHOLE_SEGMENT, b"open\n"):
        spool.append(line, checked=False)
    assert list(worker("other").orphans()) == list(spool.orphans()) == []
    assert loaded(spool) == [WHOLE_SEGMENT, b"open\n"]


def test_a_killed_workers_lines_are_adopted(worker, tmp_path):
    script = f"""
import os, pathlib
from cachegov.audit.spool import Spool
spool = Spool(pathlib.Path({str(tmp_path)!r}), "dead", 0)
spool.append(b"last words\\n", checked=False)
os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert list(worker().orphans()) == [("dead", b"last words\n")]
    assert list(tmp_path.iterdir()) == []


def test_a_segment_taken_for_an_orphan_while_it_is_created_is_made_again(worker, tmp_path, monkeypatch):
    spool, taken = worker(), []
    before_next_lock(monkeypatch, lambda: taken.extend(worker("other").orphans()))
    spool.append(b"line\n", checked=False)
    assert taken == [("ours", b"")]
    assert [path.read_bytes().rstrip(b"\0") for path in tmp_path.iterdir()] == [b"line\n"]


@pytest.mark.parametrize(
    ("content", "whole"), [(b"one\ntwo\nthr", b"one\ntwo\n"), (b"on", b""), (b"", b""), (WHOLE_SEGMENT, WHOLE_SEGMENT)]
)
def test_a_torn_last_line_is_left_out(worker, left_behind, content, whole):
    left_behind(content)
    assert list(worker().orphans()) == [("dead", whole)]


def test_a_second_adopter_passes_over_the_segment_that_the_first_is_loading(worker, left_behind, tmp_path):
    left_behind(b"first\n", 0)
    left_behind(b"second\n", 1)
    slow = worker("slow").orphans()
    assert next(slow) == ("dead", b"first\n")
    assert list(worker("quick").orphans()) == [("dead", b"second\n")]
    assert list(slow) == list(tmp_path.iterdir()) == []


def test_a_segment_adopted_between_its_opening_and_its_locking_is_not_adopted_again(worker, left_behind, monkeypatch):
    left_behind(b"line\n")
    taken = []
    before_next_lock(monkeypatch, lambda: taken.extend(worker("quick").orphans()))
    assert (list(worker("slow").orphans()), taken) == ([], [("dead", b"line\n")])


def test_a_segment_whose_loading_failed_is_left_for_the_next_adopter(worker, left_behind):
    left_behind(b"line\n")
    failing = worker("failing").orphans()
    next(failing)
    failing.close()
    assert list(worker().orphans()) == [("dead", b"line\n")]


def test_an_open_segment_that_was_deleted_is_replaced(worker, tmp_path):
    spool = worker()
    spool.check()
    next(tmp_path.iterdir()).unlink()
    spool.rotate()
    spool.append(b"line\n", checked=False)
    assert [path.read_bytes().rstrip(b"\0") for path in tmp_path.iterdir()] == [b"line\n"]


@pytest.mark.parametrize("lines", [0, 1])
def test_closing_removes_only_an_empty_segment(worker, tmp_path, lines):
    spool = worker()
    spool.check()
    spool.append(b"line\n" * lines, checked=True)
    spool.close()
    assert len(list(tmp_path.iterdir())) == lines
