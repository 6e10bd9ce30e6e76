"""`doorstep init` on a real terminal."""

import os
import select
import subprocess
from contextlib import suppress

import pytest

from connectors.runtime.settings import load_settings
from rig.commands import BIN_DIR, environment
from rig.waiting import TIMEOUT, wait_until


class Terminal:
    def __init__(self, *arguments, env=None):
        self.screen = ""
        self._answered_up_to = 0
        self._ours, theirs = os.openpty()
        command = ["setsid", "--ctty", BIN_DIR / "doorstep", "init", *arguments]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self._child = subprocess.Popen(command, env=environment(env or {}), **streams)
        os.close(theirs)

    def answer(self, prompt, keys):
        """Waits for the prompt, and returns what was shown since the last one."""

        def shown():
            self._read()
            new = self.screen[self._answered_up_to :]
            return new if prompt in new.rpartition("\n")[2] and new.endswith(": ") else None

        try:
            new = wait_until(shown, repr(prompt))
        except TimeoutError as error:
            raise TimeoutError(f"{error}, but saw:\n{self.screen}") from None
        self._answered_up_to = len(self.screen)
        os.write(self._ours, keys.encode())
        return new

    def wait(self):
        code = self._child.wait(TIMEOUT)
        self._read()
        return code

    def close(self):
        self._child.kill()
        self._child.wait()
        os.close(self._ours)

    def _read(self):
        with suppress(OSError):  # The other side has gone.
            while select.select([self._ours], [], [], 0)[0] and (data := os.read(self._ours, 65536)):
                self.screen += data.decode()


@pytest.fixture
def init(here, cleanup):
    def init(*arguments, **options):
        terminal = Terminal(*arguments, **options)
        cleanup.callback(terminal.close)
        return terminal

    return init


def test_it_asks_again_after_a_wrong_answer_and_never_shows_a_secret(init, here):
    terminal = init("stomp")

    terminal.answer("source.brokers", "stomp://broker\n")
    assert "not a host and port" in terminal.answer("source.brokers", "broker:61613\n")
    terminal.answer("source.queue", "\n")
    assert "is missing" in terminal.answer("source.queue", " /topic/orders \n")
    assert "is a topic" in terminal.answer("source.queue", "/queue/orders\n")
    terminal.answer("source.login", "billing\n")
    terminal.answer("source.passcode", "hush-broker\n")
    terminal.answer("door.url", "https://door.example\n")
    terminal.answer("door.flow", "orders\n")
    terminal.answer("door.token", "Bearer hush-door\n")
    assert "the token alone" in terminal.answer("door.token", "hush-door\n")

    assert terminal.wait() == 0
    assert "hush" not in terminal.screen + (here / "stomp.toml").read_text()
    settings = load_settings(here / "stomp.toml")
    assert (settings.source.queue, settings.source.secret("passcode")) == ("/queue/orders", "hush-broker")
    assert (settings.door.flow, settings.door.secret("token")) == ("orders", "hush-door")


def test_it_asks_only_what_the_flags_leave_open_and_what_they_call_for(init, here):
    terminal = init("file", "--set", "source.path=inbox", "--set", "source.after=move")

    terminal.answer("door.url", "\n")
    terminal.answer("door.endpoint", "https://erp.example/in\n")
    terminal.answer("door.token", "\n")
    terminal.answer("source.move_to", "done\n")

    assert terminal.wait() == 0
    settings = load_settings(here / "file.toml")
    assert (settings.source.move_to, settings.door.endpoint) == (here / "done", "https://erp.example/in")
    assert not (here / "secrets").exists()


def test_it_asks_a_plugins_own_questions(init, here, with_plugins):
    terminal = init("speaker", "--set", "door.endpoint=https://erp.example/in", env=with_plugins)

    assert "What to say." in terminal.answer("source.words", "hi\n")
    terminal.answer("source.token", "hush\n")
    terminal.answer("source.pin", "\n")
    terminal.answer("door.token", "\n")
    terminal.answer("source.audience.size", "12\n")

    assert terminal.wait() == 0
    assert "\naudience.size = 12\n" in (here / "speaker.toml").read_text()
    assert (here / "secrets/speaker/token").read_text() == "hush\n"


def test_it_asks_before_it_replaces_each_file(init, here):
    (here / "secrets/file").mkdir(parents=True)
    old = [here / "file.toml", here / "secrets/file/token"]
    for path in old:
        path.write_text("old")

    def attempt(last_answer):
        settings = ["--set", "source.path=inbox", "--set", "door.endpoint=http://erp/in"]
        terminal = init("file", *settings, "--secret", "door.token")
        terminal.answer("file.toml exists", "y\n")
        terminal.answer("door.token", "hush\n")
        terminal.answer("secrets/file/token exists", last_answer)
        return terminal.wait(), [path.read_text() == "old" for path in old]

    assert attempt("\n") == (1, [True, True])
    assert attempt("y\n") == (0, [False, False])


@pytest.mark.parametrize("key", ["\x03", "\x04"], ids=["Ctrl-C", "Ctrl-D"])
def test_giving_up_writes_nothing(init, here, key):
    terminal = init("file")
    terminal.answer("source.path", "inbox\n")
    terminal.answer("door.url", key)

    assert terminal.wait() != 0
    assert "Traceback" not in terminal.screen
    assert [path.name for path in here.iterdir()] == ["inbox"]
