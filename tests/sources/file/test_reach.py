"""Which two configs can share a directory."""

import itertools
import os
import random
from contextlib import closing
from fnmatch import fnmatchcase

import pytest

from connectors.folders._globs import Selection, common_name
from connectors.folders._reach import _stems
from connectors.sources.file import FileConnector
from connectors.sources.file._notices import NoticeBoard

XML, CSV = {"include": "*.xml"}, {"include": "*.csv"}
DONE, OK = {"marker": "{name}.done"}, {"marker": "{stem}.ok"}
NAMES = ["".join(chars) for size in range(1, 6) for chars in itertools.product("abc.", repeat=size)]


@pytest.mark.parametrize(
    ("one", "other", "name"),
    [
        ({}, {}, "x"),
        ({}, XML, "x.xml"),
        (XML, CSV, None),
        (XML, {"include": "*.XML"}, None),
        (XML, {"include": ["*.csv", "*.[xX]??"]}, "x.xml"),
        (XML, {"include": "orders_*"}, "orders_.xml"),
        (XML, {"exclude": "*.xml"}, None),
        (XML, {"exclude": "a*.xml"}, "x.xml"),
        ({"include": "north_*"}, {"include": "south_*"}, None),
        ({"include": "[a-m]*"}, {"include": "[!a-m]*"}, None),
        ({"include": "[a-m]*"}, {"include": "[m-z]*"}, "m"),
        ({}, {"include": ["*.TMP", "thumbs.DB"], "default_excludes": False}, None),
        (XML | DONE, CSV | DONE, None),
        (XML | DONE, {"exclude": "*.xml"} | DONE, None),
        (XML | DONE, {"exclude": "*.xml"}, "x.xml.done"),
        (XML | OK, CSV | OK, "x.ok"),
        ({"include": "north_*.xml"} | OK, {"include": "south_*.xml"} | OK, None),
        ({"include": "north_*"} | OK, {"exclude": "north_*"} | OK, None),
    ],
    ids=str,
)
def test_a_clash_needs_a_name_that_both_want_and_one_removes(read_settings, one, other, name):
    def clash(ours, theirs):
        return FileConnector.clash(read_settings(**ours), read_settings(**theirs), "other.toml")

    assert clash(one, other) is None
    delete, move = {"after": "delete"}, {"after": "move", "move_to": "done"}
    for ours, theirs in [(delete, {}), ({}, move), (delete, delete)]:
        for found in (clash(one | ours, other | theirs), clash(other | theirs, one | ours)):
            assert f"such as {name!r}" in str(found) if name else found is None


def random_glob(chance):
    return "".join(
        chance.choices(["a", "b", ".", "*", "*", "?", "[ab]", "[!a]", "[a-c]"], k=chance.randint(1, 4))
    )


def holds(selection, name):
    included, excluded = (any(fnmatchcase(name, glob) for glob in globs) for globs in selection)
    return included and not excluded


def test_the_search_agrees_with_trying_every_short_name():
    chance, outcomes = random.Random(1), set()
    for _ in range(300):
        pair = [Selection([random_glob(chance)], [random_glob(chance), random_glob(chance)]) for _ in "12"]
        name = common_name(*pair)
        outcomes.add(bool(name))
        in_both = any(all(holds(each, tried) for each in pair) for tried in ([name] if name else NAMES))
        assert in_both == bool(name), pair
    assert outcomes == {True, False}


def test_the_stems_of_a_glob_cover_those_of_its_names():
    chance = random.Random(1)
    for glob in {random_glob(chance) for _ in range(200)}:
        stems = Selection(_stems(glob))
        for name in NAMES:
            if fnmatchcase(name, glob) and not name.startswith(".."):
                assert holds(stems, os.path.splitext(name)[0]), (glob, name)


def test_notices_are_read_by_all_others_until_their_board_closes(inbox, cleanup):
    texts = [bytes(range(256)), b"\xff\x00\xff\x00", b"third"]
    reader = cleanup.enter_context(closing(NoticeBoard(inbox.path)))
    reader.pin(b"own")
    boards = [NoticeBoard(inbox.path) for _ in texts]
    for board, text in zip(boards, texts, strict=True):
        board.pin(text)
    assert sorted(reader.others()) == sorted(texts)
    for board in boards:
        board.close()
    assert (list(reader.others()), inbox.names()) == ([], [])
