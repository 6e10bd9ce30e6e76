"""What a daemon tells systemd, heard on a socket of the test's own. `make test-deploy` has the real one."""

import signal
import socket
import uuid
from contextlib import suppress

import pytest

from rig.scripted_door import Reply
from rig.waiting import wait_until


class Manager:
    def __init__(self, listener):
        name = uuid.uuid4().hex
        listener.bind(f"\0{name}")
        listener.setblocking(False)
        self.env = {"NOTIFY_SOCKET": f"@{name}"}
        self._listener = listener
        self._lines = []

    def heard(self, start):
        with suppress(BlockingIOError):
            while True:
                self._lines += self._listener.recv(4096).decode().splitlines()
        return [line for line in self._lines if line.startswith(start)]

    def wait_for(self, start, times=1):
        return wait_until(lambda: self.heard(start)[times - 1 :], f"systemd to hear {start}")[0]


@pytest.fixture
def manager(cleanup):
    return Manager(cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)))


@pytest.fixture
def start(start_daemon, inbox, door, manager):
    return lambda: start_daemon(source=inbox.source(), door=door.settings(), env=manager.env)


def test_the_status_line_names_the_held_message_and_a_reply_cannot_add_a_line(start, manager, inbox, door):
    door.answer(Reply(422, b"no total\nSTOPPING=1"))
    inbox.put("a.json", b"{}")
    start()
    line = manager.wait_for("STATUS=held (0 delivered, 1 waiting)")
    assert "a.json" in line
    assert line.endswith(r"422 no total\nSTOPPING=1")
    assert not manager.heard("STOPPING")


@pytest.mark.slow
def test_the_watchdog_is_fed_through_an_outage(start, manager, inbox, door):
    door.answer(503)
    inbox.put("a", b"a")
    start()
    manager.wait_for("STATUS=door unavailable")
    assert manager.wait_for("WATCHDOG=1", times=len(manager.heard("WATCHDOG=1")) + 2)


def test_a_refused_credential_is_the_last_status_and_it_was_never_ready(start, manager, door):
    door.answer_probes(401)
    assert start().wait() == 77
    assert "door.token" in manager.heard("STATUS=")[-1]
    assert not manager.heard("READY")


def test_it_is_ready_again_after_a_reload_taken_or_refused(start, manager):
    daemon = start()
    manager.wait_for("READY=1")
    daemon.signal(signal.SIGHUP)
    manager.wait_for("READY=1", times=2)
    daemon.config_file.write_text("not TOML")
    daemon.signal(signal.SIGHUP)
    manager.wait_for("READY=1", times=3)
    assert daemon.stop() == 0
    assert (len(manager.heard("RELOADING=1")), len(manager.heard("STOPPING=1"))) == (2, 1)
