"""Two connectors on one directory: neither may remove what the other has yet to read."""

import signal

import pytest

from rig.commands import doorstep


@pytest.fixture
def make(make_daemon, inbox, door):
    return lambda name, **source: make_daemon(name=name, source=inbox.source(**source), door=door.settings())


@pytest.mark.parametrize("path", ["inbox", "link", "inbox/../inbox/"])
def test_check_fails_both_however_the_directory_is_spelt(make, inbox, tmp_path, path):
    (tmp_path / "link").symlink_to(inbox.path)
    keeper, remover = make("keeper"), make("remover", path=path, after="delete", include="*.xml")
    make("apart", include="*.csv")

    result = doorstep("check", "--offline", tmp_path)

    assert result.returncode == 78
    assert (
        f"read by {remover.config_file}, and both want a name such as 'x.xml', which that one"
        in result.stdout
    )
    assert f"read by {keeper.config_file}" in result.stdout
    assert result.stdout.endswith("1 of 3 passed. Look at keeper.toml, remover.toml.\n")


def test_check_of_one_config_warns_of_its_sibling_and_fails_beside_a_running_daemon(make):
    keeper, remover = make("keeper"), make("remover", after="delete")

    alone = keeper.command("check")
    assert alone.returncode == 0
    assert f"warning  config  distinct    source.path: is also read by {remover.config_file}" in alone.stdout

    remover.start().wait_for("started")
    beside = keeper.command("check")
    assert beside.returncode == 75
    assert f"the running daemon whose state is in {remover.state_dir}" in beside.stdout
    own = remover.command("check")
    assert (own.returncode, "running daemon" in own.stdout) == (0, False)


@pytest.mark.parametrize(("first", "second"), [("keep", "delete"), ("delete", "keep"), ("delete", "delete")])
def test_the_second_daemon_refuses_to_start_until_the_first_has_gone(make, inbox, door, first, second):
    running, late = make("running", after=first).start(), make("late", after=second, include="*.xml")
    running.wait_for("started")
    assert running.command("pause").returncode == 0
    inbox.put("a.xml", b"a")

    assert late.once() == 78
    assert (
        f"is also read by the running daemon whose state is in {running.state_dir}"
        in late.log_file.read_text()
    )
    assert (inbox.names(), door.bodies) == (["a.xml"], [])

    running.kill()
    assert (late.once(), door.bodies) == (0, [b"a"])


def test_daemons_that_keep_or_want_other_names_or_follow_a_move_run_side_by_side(make, inbox, door, tmp_path):
    (tmp_path / "next").mkdir()
    for daemon in [
        make("xml-1", include="*.xml").start(),
        make("xml-2", include="*.xml").start(),
        make("rest", exclude="*.xml", after="move", move_to="next").start(),
        make("next", path="next", after="delete").start(),
    ]:
        daemon.wait_for("started")
    inbox.put("a.xml", b"xml")
    inbox.put("a.csv", b"csv")

    door.wait_for_accepted(4)
    assert sorted(door.bodies) == [b"csv", b"csv", b"xml", b"xml"]
    assert doorstep("check", tmp_path).returncode == 0


def test_a_reload_into_a_clash_is_refused(make, inbox, door):
    make("keeper", include="*.xml").start().wait_for("started")
    daemon = make("remover", include="*.csv", after="delete").start()
    daemon.wait_for("started")
    daemon.config["source"]["include"] = "*"
    daemon.write_config()
    daemon.process.signal(signal.SIGHUP)

    daemon.wait_for("started", times=2)
    assert "is also read by" in daemon.log_file.read_text()
    inbox.put("a.xml", b"xml")
    inbox.put("b.csv", b"csv")
    door.wait_for_accepted(2)
    inbox.wait_for_names("a.xml")


def test_a_daemon_whose_path_comes_to_lead_to_a_clash_waits_and_says_why(make, inbox, door, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "link").symlink_to("own")
    keeper, remover = make("keeper").start(), make("remover", path="link", after="delete").start()
    keeper.wait_for("started")
    remover.wait_for("started")
    (tmp_path / "new-link").symlink_to(inbox.path)
    (tmp_path / "new-link").replace(tmp_path / "link")

    assert "is also read by" in remover.wait_for("source_unavailable")["detail"]
    inbox.put("a", b"a")
    keeper.wait_for("delivered")
    assert "is also read by" in remover.command("status").stdout
    assert inbox.names() == ["a"]

    assert keeper.stop() == 0
    inbox.wait_for_names()
    assert door.bodies == [b"a", b"a"]
