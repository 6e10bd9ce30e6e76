"""Any name and any bytes, through headers, logs, state and settling."""

import base64
import hashlib
import json
import os
import re
from urllib.parse import unquote_to_bytes

import pytest

NAMES = [
    b"caf\xe9.xml",
    "café 発注.xml".encode(),
    b"line\nbreak\r\nX-Injected: 1",
    b"\"double\" 'single' back\\slash; $(x)",
    b"100%41 {name} [a]*?",
    b" spaces ",
    b"-rf",
    b"\x1b[2J\x7f",
    b"n" * 255,
    b"\xff" * 255,
    ("発" * 85).encode(),
    b"a." + b"e" * 253,
]
BODIES = {name: bytes([number, *range(256)]) for number, name in enumerate(NAMES)}
MTIME = 1_700_000_000


def fill(inbox):
    for name, body in BODIES.items():
        inbox.put(os.fsdecode(name), body, mtime=MTIME)


def contents(folder):
    return {os.fsencode(file.name): file.read_bytes() for file in folder.iterdir()}


def filename(post):
    header = post.headers["content-disposition"]
    plain, encoded = re.fullmatch(
        r"""attachment; filename="([^"]*)"(?:; filename\*=UTF-8''(\S+))?""", header
    ).groups()
    return unquote_to_bytes(encoded) if encoded else plain.encode()


def test_any_name_travels_in_the_headers_and_the_log_and_is_remembered(make_daemon, inbox, door):
    fill(inbox)
    door.answer(422, 202)
    daemon = make_daemon(source=inbox.source(identity_root="/in"), door=door.settings())
    assert daemon.once() == 0
    assert {filename(post): post.body for post in door.accepted} == BODIES
    for post in door.posts:
        identity = b"/in/%s:%d:257" % (filename(post), MTIME)
        if len(identity) > 255:
            assert post.identity == hashlib.sha256(identity).hexdigest()
        else:
            assert unquote_to_bytes(post.identity) == identity
        assert "x-injected" not in post.headers
    identities = [post.identity for post in door.accepted]
    assert [event["identity"] for event in daemon.events("delivered")] == identities
    assert [event["identity"] for event in door.journal("delivered")] == identities

    assert daemon.once() == 0
    assert len(door.accepted) == len(NAMES)


def test_any_name_that_is_passed_over_is_logged_and_checked_as_plain_text(make_daemon, inbox, door):
    fill(inbox)
    daemon = make_daemon(source=inbox.source(marker="{name}.done"), door=door.settings())
    assert daemon.once() == 75
    assert len({event["file"] for event in daemon.events("passed_over")}) == len(NAMES)
    entries = [json.loads(line) for line in daemon.log.splitlines()]
    assert all(str(value).isprintable() for entry in entries for value in entry.values())
    check = daemon.command("check")
    assert f"{len(NAMES)} passed over" in " ".join(check.stdout.split())
    assert "\x1b" not in check.stdout


def test_any_name_is_moved_and_is_moved_again_beside_the_first(make_daemon, inbox, door, tmp_path):
    daemon = make_daemon(source=inbox.source(after="move", move_to="done"), door=door.settings())
    fill(inbox)
    assert daemon.once() == 0
    assert contents(tmp_path / "done") == BODIES
    fill(inbox)
    assert daemon.once() == 0
    assert sorted(contents(tmp_path / "done").values()) == sorted([*BODIES.values()] * 2)
    assert inbox.names() == []


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_any_name_reaches_the_local_door_and_is_deleted(make_daemon, inbox, local_door, locale):
    fill(inbox)
    source = inbox.source(after="delete", content_type="application/octet-stream")
    assert make_daemon(source=source, door=local_door.settings(), env={"LC_ALL": locale}).once() == 0
    messages = local_door.messages()
    shown = {base64.b64decode(message["body_base64"]): message["filename"] for message in messages}
    assert sorted(shown) == sorted(BODIES.values())
    assert len({message["identity"] for message in messages}) == len(NAMES)
    assert shown[BODIES["café 発注.xml".encode()]] == "café 発注.xml"
    assert inbox.names() == []


def test_what_operating_systems_leave_is_ignored_and_shown_as_such(make_daemon, inbox, door):
    litter = ["Thumbs.db", "THUMBS.DB", "Desktop.ini", "ehthumbs.db", "Icon\r", "a.xml:Zone.Identifier"]
    wanted = ["my-desktop.ini", "Icon", "thumbs.db.xml"]
    for name in (*litter, *wanted):
        inbox.put(name, name.encode())
    daemon = make_daemon(source=inbox.source(after="delete"), door=door.settings())

    assert daemon.once() == 0
    assert (door.bodies, inbox.names()) == ([name.encode() for name in wanted], sorted(litter))
    assert "6 ignored, such as Desktop.ini (left by an operating system" in daemon.command("check").stdout
    assert "left by an operating system" in daemon.command("status").stdout

    daemon.config["source"]["default_excludes"] = False
    assert (daemon.once(), inbox.names()) == (0, [])
