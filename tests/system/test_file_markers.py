"""With a marker, the producer says when a file is whole."""

import time

import pytest

from rig.scripted_door import Gate
from rig.waiting import wait_until


@pytest.fixture
def make(make_daemon, inbox, door):
    return lambda **source: make_daemon(source=inbox.source(**source), door=door.settings())


def test_a_file_waits_for_its_marker_which_is_settled_after_it_and_never_sent(make, inbox, door, tmp_path):
    inbox.put("a.xml", b"a")
    daemon = make(marker="{name}.done", after="move", move_to="done").start()
    assert "a.xml.done" in daemon.wait_for("passed_over", file="a.xml")["detail"]
    inbox.put("b.xml", b"b")
    inbox.put("b.xml.done", b"checksum")
    inbox.wait_for_names("a.xml")

    door.answer(gate := Gate())
    inbox.put("a.xml.done", b"")
    door.wait_for_posts(2)
    assert inbox.names() == ["a.xml", "a.xml.done"]
    gate.release()
    inbox.wait_for_names()
    assert door.bodies == [b"b", b"a"]
    moved = sorted(file.name for file in (tmp_path / "done").iterdir())
    assert moved == ["a.xml", "a.xml.done", "b.xml", "b.xml.done"]


def test_a_shared_marker_stays_until_the_last_of_its_files_is_accepted(make, inbox, door):
    for name in ("order.xml", "order.pdf", "order.ok"):
        inbox.put(name, name.encode())
    door.answer(202, 422)
    daemon = make(marker="{stem}.ok", after="delete").start()
    daemon.wait_for("refused")
    daemon.kill()
    assert inbox.names() == ["order.ok", "order.pdf"]
    door.answer(202)
    assert daemon.once() == 0
    assert (set(door.bodies), inbox.names()) == ({b"order.xml", b"order.pdf"}, [])


def test_shared_markers_all_go_with_many_in_flight(make_daemon, inbox, door):
    files = [f"{number}.{ending}" for number in range(30) for ending in ("xml", "pdf", "csv")]
    for name in [*files, *(f"{number}.ok" for number in range(30))]:
        inbox.put(name, name.encode())
    source = inbox.source(marker="{stem}.ok", after="delete")
    assert make_daemon(source=source, door=door.settings(), delivery={"in_flight": 32}).once() == 0
    assert (sorted(door.bodies), inbox.names()) == (sorted(map(str.encode, files)), [])


@pytest.mark.slow
def test_the_marker_of_an_earlier_upload_does_not_release_the_next(make, inbox, door):
    inbox.put("a", b"first")
    marker = inbox.put("a.done", b"")
    daemon = make(marker="{name}.done").start()
    door.wait_for_accepted()
    wait_until(lambda: time.time() > marker.stat().st_ctime + 2.1, "the marker to age")
    (inbox.path / "a").write_bytes(b"half")
    assert "touch a.done" in daemon.wait_for("passed_over", file="a")["detail"]
    (inbox.path / "a").write_bytes(b"half and half")
    marker.touch()
    door.wait_for_accepted(2)
    assert (door.bodies, inbox.names()) == ([b"first", b"half and half"], ["a", "a.done"])
