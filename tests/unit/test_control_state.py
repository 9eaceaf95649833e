"""A worker's memory of the control database."""

from functools import partial

from tools.control import state as control
from tools.control.changes import change


def touch(state, topic):
    with change(wait=False) as draft:
        draft.touched.add(topic)
    state.sync(0)


def load(loads, topics, read):
    read.update(topics)
    loads.append(topics[0])
    return len(loads)


def test_a_busy_topic_never_makes_a_worker_load_anything_else_again(database, loop, monkeypatch):
    monkeypatch.setattr(control, "MAX_REMEMBERED", 5)
    state, loads = loop.blocking(control.ControlState()), []
    state.sync(0)
    for _ in range(12):
        for topic in ("quiet", "busy"):
            state.recall(topic, partial(load, loads, [topic]))
        touch(state, "busy")
    assert (loads.count("quiet"), loads.count("busy")) == (1, 12)


def test_a_value_depends_on_what_its_last_load_read(database, loop):
    state, loads = loop.blocking(control.ControlState()), []
    state.sync(0)
    state.load("key", partial(load, loads, ["old", "both"]))
    state.load("key", partial(load, loads, ["new", "both"]), fresh=True)
    touch(state, "old")
    assert state.memo == {"key": 2}
    for topic in ("both", "new"):
        touch(state, topic)
        assert state.memo == {}
