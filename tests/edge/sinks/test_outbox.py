"""The outbox: its bounds, its file, and sharing it."""

import resource
import sqlite3
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvsdk.core.errors import WorkspaceError
from cvsdk.edge.outbox import Outbox
from tests.edge.sinks.support import result, send, sender
from tests.support.waiting import until


def leave_waiting(receiver, opened, frames, **options):
    receiver.answer = lambda _: 503
    sink = opened(receiver.url, **options)
    send(sink, frames)
    sink.close()
    receiver.answer = lambda _: 200
    return sink.counters()


def test_a_full_outbox_drops_the_oldest_and_says_so_once(receiver, opened, caplog):
    counts = leave_waiting(receiver, opened, range(25), max_messages=10)
    assert (counts["waiting"], counts["dropped"]) == (10, 15)
    assert caplog.text.count("outbox is full") == 1
    assert "15 dropped" in caplog.text
    opened(receiver.url).close()
    assert receiver.frames == list(range(15, 25))


def test_the_file_keeps_to_its_size(receiver, opened, state):
    counts = leave_waiting(receiver, opened, range(2000), max_mb=0.1)
    assert counts["waiting"] + counts["dropped"] == 2000
    assert 90_000 < sum(path.stat().st_size for path in (state / "outbox").iterdir()) < 105_000


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_message_costs_the_disk_a_few_kilobytes(receiver, opened):
    def written():
        return int(Path("/proc/thread-self/io").read_text().split("wchar:")[1].split()[0])

    before = written()
    leave_waiting(receiver, opened, range(1000))
    assert (written() - before) / 1000 < 5000


def test_destinations_do_not_share_messages(receiver, opened):
    leave_waiting(receiver, opened, [1])
    opened(f"{receiver.url}/other").close()
    assert not receiver.frames


def test_two_processes_send_each_message_once(receiver, state):
    with sender(receiver.url, state) as first, sender(receiver.url, state) as second:
        for process, start in ((first, 0), (second, 1000)):
            print(start, start + 150, file=process.stdin, flush=True)
        until(lambda: {149, 1149} <= set(receiver.frames))
        first.communicate()
        second.accept(1150, 1160)
        until(lambda: 1159 in receiver.frames)
    assert sorted(receiver.frames, key=lambda frame: frame >= 1000) == [*range(150), *range(1000, 1160)]


def test_a_process_with_the_wrong_token_does_not_hold_up_one_with_the_right_token(receiver, opened, monkeypatch):
    receiver.answer = lambda request: 200 if request.headers["Authorization"] else 401
    monkeypatch.setenv("TOKEN", "right")
    wrong = opened(receiver.url)
    send(wrong, [0, 1])
    until(lambda: wrong.counters()["failures"])
    send(opened(receiver.url, token_env="TOKEN"), [2])
    until(lambda: receiver.frames == [0, 1, 2])


def test_a_server_that_hangs_holds_up_neither_send_nor_close(receiver, opened, stack):
    released = threading.Event()
    stack.callback(released.set)
    receiver.answer = lambda _: released.wait() and 200
    sink = opened(receiver.url, linger=0)
    send(sink, range(10))
    sink.close()
    assert sink.counters()["waiting"] == 10


def test_a_full_disk_is_reported_and_passes(receiver, opened):
    sink = opened(receiver.url)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, before[1]))
    try:
        with pytest.raises(WorkspaceError, match="have room"):
            sink.send(result(0))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    sink.send(result(1))
    sink.close()
    assert receiver.frames == [1]


@pytest.mark.parametrize("offset", [0, 8192])
def test_a_damaged_file_is_set_aside(receiver, opened, state, caplog, offset):
    leave_waiting(receiver, opened, range(100), outbox="fruit")
    with (state / "outbox/fruit.db").open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 2048)
    send(opened(receiver.url, outbox="fruit"), [500])
    until(lambda: receiver.frames == [500])
    assert (state / "outbox/fruit.damaged").exists()
    assert "damaged" in caplog.text


def test_a_newer_format_is_refused_and_left_alone(receiver, opened, state):
    leave_waiting(receiver, opened, [0], outbox="fruit")
    path = state / "outbox/fruit.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    with pytest.raises(WorkspaceError, match="Upgrade cvsdk"):
        opened(receiver.url, outbox="fruit")
    assert path.read_bytes() == before


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.lists(st.one_of(st.binary(max_size=3000), st.none()), max_size=30))
def test_it_acts_as_a_bounded_queue(tmp_path_factory, steps):
    """A step is a body to put, or None to take the oldest."""
    expected = []
    with closing(Outbox(tmp_path_factory.mktemp("outbox") / "a.db", max_messages=4, max_bytes=10**6)) as outbox:
        for body in steps:
            if body is not None:
                assert outbox.put("id", body) == (len(expected) == 4)
                expected = [*expected, body][-4:]
            elif message := outbox.first():
                assert message.body == expected.pop(0)
                outbox.remove(message)
            assert outbox.count() == len(expected)
