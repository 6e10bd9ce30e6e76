"""A source that does not track its items, while the sink refuses one of them."""

import os
import shutil
from pathlib import Path

import pytest

from rig.waiting import wait_until
from tests.system.operating import refusing, state_becomes


@pytest.fixture(params=["one sink", "two sinks"])
def daemon(request, inbox, door, start_door, make_daemon, tmp_path):
    """It holds the file `bad`."""
    (package := tmp_path / "plugins" / "poller-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: poller\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[doorstep.connectors]\npoller = poller\n")
    shutil.copy(Path(__file__).with_name("poller.py"), package.parent)
    more = {"audit": {"type": "door", **start_door().settings()}} if request.param == "two sinks" else None
    door.answer(refusing(b"bad"))
    inbox.put("bad", b"bad")
    daemon = make_daemon(
        source={"type": "poller", "path": str(inbox.path)},
        door=door.settings(),
        delivery={"in_flight": 4, "retry_initial": "50ms", "retry_max": "100ms"},
        env={"PYTHONPATH": os.pathsep.join(filter(None, [str(package.parent), os.getenv("PYTHONPATH")]))},
        **({"sinks": more} if more else {}),
    )
    daemon.start()
    daemon.wait_for("refused")
    return daemon


@pytest.mark.slow
def test_others_pass_it_once_each_and_its_removal_ends_its_retries(daemon, inbox, door):
    inbox.put("a", b"a")
    inbox.wait_for_names("bad")

    inbox.put("outage", b"")
    daemon.wait_for("source_unavailable")
    (inbox.path / "outage").unlink()
    inbox.put("b", b"b")
    inbox.wait_for_names("bad")
    assert door.bodies == [b"a", b"b"]
    assert len({post.correlation for post in door.posts if post.body == b"bad"}) == 1

    inbox.put("b", b"b")  # This looks like a repeat, but must not be left behind.
    (inbox.path / "bad").unlink()
    daemon.wait_for("withdrawn")
    wait_until(lambda: door.bodies == [b"a", b"b", b"b"], "the second b")
    state_becomes(daemon, "idle")
