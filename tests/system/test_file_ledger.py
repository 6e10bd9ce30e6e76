"""With `after = "keep"`, each file goes once."""

import pytest

from rig.waiting import wait_until


@pytest.fixture
def make(make_daemon, inbox, door):
    return lambda **source: make_daemon(source=inbox.source(**source), door=door.settings())


def wait_for_sweep(inbox, door, name):
    """Sends a new file and then a new version of it, which only a look at every file can find."""
    for body in (f"{name} 1".encode(), f"{name} 2".encode()):
        inbox.put(name, body)
        wait_until(lambda body=body: body in door.bodies, f"{body} to be accepted")


def test_kept_files_are_not_touched_and_not_sent_again_after_a_kill(make, inbox, door):
    inbox.put("a", b"a")
    inbox.put("b", b"b")
    inbox.path.chmod(0o555)
    before = [path.stat().st_ctime_ns for path in (inbox.path, *inbox.path.iterdir())]
    door.answer(202, 422)
    daemon = make().start()
    daemon.wait_for("refused")
    daemon.kill()
    door.answer(202)
    assert daemon.once() == 0
    assert door.bodies.count(b"a") == 1
    assert door.bodies[-1] == b"b"
    assert [path.stat().st_ctime_ns for path in (inbox.path, *inbox.path.iterdir())] == before


@pytest.mark.parametrize("after", ["keep", "delete"])
def test_a_file_dropped_again_under_a_used_name_goes_whole(make, inbox, door, after):
    make(after=after).start()
    bodies = [b"first", b"first and more", b"less", b"less"]
    for count, body in enumerate(bodies, 1):
        file = inbox.put("daily.csv", body)
        door.wait_for_accepted(count)
        file.unlink(missing_ok=True)
    assert door.bodies == bodies


def test_a_directory_that_vanishes_and_returns_is_reported_and_not_sent_again(make, inbox, door, tmp_path):
    inbox.put("a", b"a")
    daemon = make(forget_after=0).start()
    daemon.wait_for("delivered")
    inbox.path.rename(tmp_path / "away")
    assert str(inbox.path) in daemon.wait_for("source_unavailable")["detail"]
    (tmp_path / "away").rename(inbox.path)
    daemon.wait_for("source_available")
    wait_for_sweep(inbox, door, "b")
    assert door.bodies == [b"a", b"b 1", b"b 2"]


def test_an_empty_mount_point_makes_it_forget_nothing_even_over_a_restart(make, inbox, door, tmp_path):
    inbox.put("a", b"a")
    daemon = make(forget_after=0)
    assert daemon.once() == 0
    inbox.path.rename(tmp_path / "away")
    inbox.path.mkdir()
    daemon.start()
    wait_for_sweep(inbox, door, "stray")
    inbox.path.rename(tmp_path / "mount-point")
    (tmp_path / "away").rename(inbox.path)
    wait_for_sweep(inbox, door, "b")
    assert door.bodies.count(b"a") == 1


@pytest.mark.parametrize(("forget_after", "times_sent"), [("1h", 1), (0, 2)])
def test_a_file_that_returns_goes_again_only_if_it_was_gone_for_long(
    make, inbox, door, tmp_path, forget_after, times_sent
):
    file = inbox.put("a", b"a")
    daemon = make(forget_after=forget_after)
    assert daemon.once() == 0
    file.rename(tmp_path / "away")
    assert daemon.once() == 0
    (tmp_path / "away").rename(file)
    assert daemon.once() == 0
    assert door.bodies == [b"a"] * times_sent


def test_with_identity_root_a_directory_can_move_without_a_resend(make, inbox, door, tmp_path):
    inbox.put("a", b"a")
    assert make(identity_root="/drop").once() == 0
    inbox.put("b", b"b")
    inbox.path.rename(tmp_path / "elsewhere")
    assert make(identity_root="/drop", path="elsewhere").once() == 0
    assert door.bodies == [b"a", b"b"]
