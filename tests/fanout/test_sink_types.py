"""Each type of sink keeps the rules, and a plugin can add one."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from connectors.contract import Answer, Outcome, _registry
from connectors.testing import SinkConformance
from rig.extract import Extract
from tests.plugins.examples import imported
from tests.system.operating import done, state_becomes


class AtDoor:
    def __init__(self, door):
        self.settings, self.fail, self.mend = (
            door.settings,
            lambda: door.answer(503),
            lambda: door.answer(202),
        )
        self.received = lambda: [(post.identity, post.body) for post in door.accepted]


class InFolder:
    """It fails while a file has its folder's name."""

    def __init__(self, folder):
        self.folder = folder
        self.folder.mkdir()

    def fail(self):
        self.folder.rename(f"{self.folder}.away")
        self.folder.touch()

    def mend(self):
        self.folder.unlink()
        Path(f"{self.folder}.away").rename(self.folder)


class InExtract(InFolder):
    def settings(self):
        return {"dir": str(self.folder)}

    def received(self):
        extract = Extract(self.folder / "trial")
        query = "SELECT identity, body FROM messages ORDER BY received_at"
        return extract.query(query) if extract.file.exists() else []


class OnShelf(InFolder):
    def settings(self):
        return {"file": str(self.folder / "shelf.db")}

    def received(self):
        if not (self.folder / "shelf.db").exists():
            return []
        with closing(sqlite3.connect(self.folder / "shelf.db")) as db:
            return db.execute("SELECT identity, body FROM shelf ORDER BY rowid").fetchall()


class TestDoor(SinkConformance):
    sink_type = "door"

    @pytest.fixture
    def receiver(self, door):
        return AtDoor(door)


class TestExtract(SinkConformance):
    sink_type = "extract"

    @pytest.fixture
    def receiver(self, tmp_path_factory):
        return InExtract(tmp_path_factory.mktemp("extract") / "extracts")


@pytest.fixture
def shelf_sink(monkeypatch):
    """Registered for one test only."""
    module = imported("doorstep_shelf")
    monkeypatch.setitem(_registry._registered_sinks, "shelf", module.MANIFEST)
    return module


class TestShelf(SinkConformance):
    sink_type = "shelf"

    @pytest.fixture
    def receiver(self, shelf_sink, tmp_path):
        return OnShelf(tmp_path / "shelf")

    def test_the_suite_catches_a_sink_that_accepts_too_early(
        self, settings, receiver, shelf_sink, monkeypatch
    ):
        async def deliver(*_):
            return Answer(Outcome.ACCEPTED)

        monkeypatch.setattr(shelf_sink.Shelf, "deliver", deliver)
        with pytest.raises(AssertionError):
            self.test_it_accepts_only_what_is_stored(settings, receiver)


@pytest.mark.slow
def test_a_daemon_finds_an_installed_sink(inbox, door, make_daemon, tmp_path):
    (package := tmp_path / "plugins" / "acme-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[doorstep.sinks]\nshelf = doorstep_shelf\n")
    shutil.copy(imported("doorstep_shelf").__file__, package.parent)
    shelf = OnShelf(tmp_path / "shelf")
    shelf.fail()
    inbox.put("order", b"order")
    daemon = make_daemon(
        source=inbox.source(after="delete"),
        door=door.settings(),
        sinks={"copy": {"type": "shelf", **shelf.settings()}},
        env={"PYTHONPATH": str(package.parent)},
    ).start()
    assert state_becomes(daemon, "sink unavailable")[0]["detail"].startswith("copy: ")

    shelf.mend()

    inbox.wait_for_names()
    assert shelf.received() == [(door.posts[0].identity, b"order")]
    assert "sinks.copy" in done(daemon, "check")
