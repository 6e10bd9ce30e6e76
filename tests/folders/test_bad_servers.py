"""Faults that no real server gives on demand, from a folder as a plugin would write it."""

import asyncio
import posixpath

import pytest

from connectors.contract import FileInfo, Folder, Manifest, Removal, Subfolder
from connectors.folders import FolderConnector, RemoteSettings
from connectors.testing import Trial


class Shelf(Folder):
    """Its rename overwrites, as `posix-rename` does."""

    def __init__(self):
        self.files, self.extra, self.sizes, self.broken, self.asked = {}, {}, {}, {}, []

    async def list(self, path):
        below = [name.removeprefix(f"{path.rstrip('/')}/") for name in self.files if name.startswith(path)]
        for name in below:
            if path in self.broken and name != below[0]:
                await self.broken[path]()
            first, slash, _ = name.partition("/")
            yield {first: Subfolder() if slash else await self.look(posixpath.join(path, name))}
        yield self.extra

    async def look(self, path):
        return FileInfo(10**18, self.sizes.get(path, len(self._body(path))))

    async def read(self, path, info):
        yield self._body(path)

    async def removal(self, path):
        return Removal.RENAME

    async def rename(self, path, new_path):
        self.files[new_path] = self._body(path)
        del self.files[path]

    async def remove(self, path, tag=""):
        del self.files[path]

    def _body(self, path):
        self.asked.append(path)
        if path not in self.files:
            raise FileNotFoundError(path)
        return self.files[path]


class ShelfSettings(RemoteSettings):
    @property
    def location(self):
        return self.url("shelf", "here")


@pytest.fixture
def shelf():
    return Shelf()


@pytest.fixture
def trial(shelf, tmp_path):
    class Connector(FolderConnector[ShelfSettings]):
        manifest = Manifest("shelf", "Shelf", ShelfSettings)

        def make_folder(self):
            return shelf

    settings = {"type": "shelf", "path": "/in", "min_age": 0, "recursive": True, "after": "delete"}
    return Trial(Connector, settings, tmp_path)


def trouble(trial):
    trial.ask(lambda connector: connector.survey())
    return trial.status.trouble


def test_no_name_leads_outside_the_folder(shelf, trial):
    shelf.files = {"/in/a": b"a", "/secret": b"s"}
    names = ("../secret", "/secret", "..\\secret", "x/../../secret", "a\0", "")
    shelf.extra = dict.fromkeys(names, FileInfo(1, 1)) | dict.fromkeys(("..", ".", "../"), Subfolder())
    assert [message.body for message in trial.run()] == [b"a"]
    assert shelf.files == {"/secret": b"s"}
    assert not [path for path in shelf.asked if "secret" in path or ".." in path]
    assert list(trial.status.ignored.values()) == ["its name would lead out of its folder"] * 7


@pytest.mark.slow
@pytest.mark.parametrize(("told", "words"), [(9, "4 of its 9 bytes"), (2, "more than its 2 bytes")])
def test_a_wrong_size_is_named_and_settles_nothing(shelf, trial, told, words):
    shelf.files, shelf.sizes = {"/in/a": b"four"}, {"/in/a": told}
    assert (trial.run(), shelf.files) == ([], {"/in/a": b"four"})
    assert words in trial.status.passed_over["a"]


def test_a_move_overwrites_nothing_where_rename_would(shelf, trial):
    shelf.files = {"/in/a": b"new", "/done/a": b"old"}
    trial.settings |= {"after": "move", "move_to": "/done"}
    trial.run()
    assert shelf.files == {"/done/a": b"old", "/done/a.1": b"new"}


@pytest.mark.slow
def test_a_subfolder_that_fails_half_way_stops_no_other_and_nothing_is_forgotten(shelf, trial):
    async def deny():
        raise PermissionError(13, "Permission denied")

    shelf.files = {"/in/bad/1": b"1", "/in/bad/2": b"2"}
    trial.settings |= {"after": "keep", "forget_after": 0}
    assert len(trial.run()) == 2
    shelf.files["/in/good/3"], shelf.broken["/in/bad"] = b"3", deny
    assert [message.body for message in trial.run()] == [b"3"]
    assert "Permission denied" in trial.status.passed_over["bad"]
    shelf.broken.clear()
    assert trial.run() == []


def test_a_tree_that_is_too_deep_is_named_and_the_rest_goes(shelf, trial):
    shelf.files = {f"/in/{'d/' * 32}a": b"a", f"/in/{'e/' * 33}b": b"b"}
    assert [message.body for message in trial.run()] == [b"a"]
    assert "over 32 folders deep" in trial.status.passed_over["/".join("e" * 33)]


def test_too_many_entries_are_refused(shelf, trial):
    shelf.files = {f"/in/{number}": b"x" for number in range(5)}
    trial.settings["max_entries"] = 5
    assert trouble(trial) is None
    trial.settings["max_entries"] = 4
    assert "over 4 entries" in trouble(trial)


def test_a_listing_that_drips_has_a_deadline(shelf, trial):
    shelf.files = {f"/in/{number}": b"x" for number in range(1000)}
    shelf.broken["/in/"] = lambda: asyncio.sleep(0.01)
    trial.settings["listing_timeout"] = "50ms"
    assert "raise source.listing_timeout" in trouble(trial)
