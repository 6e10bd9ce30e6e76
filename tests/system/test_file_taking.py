"""Which files the daemon takes, when, and under what identity."""

import os
import socket
import time

import pytest

from rig.waiting import wait_until

YEAR = 365 * 86_400


@pytest.fixture
def make(make_daemon, inbox, door):
    return lambda **source: make_daemon(source=inbox.source(**source), door=door.settings())


def test_files_go_oldest_first_and_ties_by_name(make, inbox, door):
    for name, mtime in [("a", 3000), ("d", 2000), ("b", 2000), ("z", 1000), ("c", 2000)]:
        inbox.put(name, name.encode(), mtime=mtime)
    assert make().once() == 0
    assert door.bodies == [b"z", b"b", b"c", b"d", b"a"]


def test_files_that_come_after_an_empty_start_go_however_old_they_are(make, inbox, door):
    make().start().wait_for("started")
    inbox.put("recent", b"recent")
    door.wait_for_accepted(1)
    inbox.put("from-an-archive", b"older", mtime=1000)
    door.wait_for_accepted(2)
    assert door.bodies == [b"recent", b"older"]


def test_once_on_an_empty_directory_succeeds(make, door):
    assert make().once() == 0
    assert door.posts == []


def test_hidden_temporary_and_excluded_names_stay_unsent(make, inbox, door):
    unwanted = [
        ".a.xml",
        "a.xml.tmp",
        "a.xml.PART",
        "a.xml.filepart",
        "a.xml~",
        "~$a.xml",
        "draft.xml",
        "a.csv",
    ]
    for name in [*unwanted, "a.xml"]:
        inbox.put(name, name.encode())
    assert make(include=["*.xml*"], exclude=["draft*"], after="delete").once() == 0
    assert door.bodies == [b"a.xml"]
    assert inbox.names() == sorted(unwanted)


def test_only_regular_files_and_links_to_them_are_taken(make, inbox, door, tmp_path, monkeypatch):
    monkeypatch.chdir(inbox.path)  # a socket's path must be short
    os.mkfifo("fifo")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
    os.mkdir("folder")
    (inbox.path / "folder" / "inside").write_bytes(b"inside")
    os.symlink("nowhere", "dangling")
    os.symlink("loop", "loop")
    target = inbox.put("target", b"linked").rename(tmp_path / "target")
    os.symlink(target, "link")
    inbox.put("plain", b"plain")
    daemon = make(after="delete")
    assert daemon.once() == 0
    assert door.bodies == [b"linked", b"plain"]
    assert inbox.names() == ["dangling", "fifo", "folder", "loop", "socket"]
    assert sorted(event["file"] for event in daemon.events("ignored")) == inbox.names()
    assert daemon.events("passed_over") == []
    assert target.read_bytes() == b"linked"


@pytest.mark.slow
def test_a_slow_writer_that_closes_between_pages_is_sent_whole(make, inbox, door):
    make(min_age="2s", after="delete").start().wait_for("started")
    pages = [b"page %d\n" % number for number in range(25)]
    for page in pages:
        with (inbox.path / "scan.pdf").open("ab") as file:
            file.write(page)
        time.sleep(0.1)  # the writer's pace: it takes longer than min_age in all
    inbox.wait_for_names()
    assert door.bodies == [b"".join(pages)]


def test_an_empty_placeholder_waits_for_its_content(make, inbox, door):
    placeholder = inbox.put("scan.pdf", b"")
    inbox.put("other", b"other")
    daemon = make(after="delete").start()
    inbox.wait_for_names("scan.pdf")
    assert "send_empty" in daemon.wait_for("passed_over", file="scan.pdf")["detail"]
    placeholder.write_bytes(b"content")
    inbox.wait_for_names()
    assert door.bodies == [b"other", b"content"]


def test_an_empty_file_goes_with_send_empty(make, inbox, door):
    inbox.put("empty", b"")
    assert make(after="delete").once() == 75
    assert make(after="delete", send_empty=True).once() == 0
    assert (door.bodies, inbox.names()) == ([b""], [])


def test_a_file_that_cannot_be_opened_is_reported_once_and_goes_later(make, inbox, door):
    inbox.put("busy", b"busy")
    with inbox.busy("busy"):
        daemon = make(after="delete").start()
        for count in range(1, 4):
            inbox.put("other", b"other")
            inbox.wait_for_names("busy")
            assert door.bodies == [b"other"] * count
    inbox.wait_for_names()
    assert door.bodies[3:] == [b"busy"]
    (report,) = daemon.events("passed_over", file="busy")
    assert "cannot be read" in report["detail"]


def test_a_file_is_not_read_until_its_second_is_over(make, inbox, door):
    make(min_age=0).start().wait_for("started")
    arrivals = []
    door.answer(lambda _: arrivals.append(time.time()) or 202)
    second = wait_until(lambda: (now := time.time()) % 1 < 0.3 and int(now), "a second to begin")
    inbox.put("fresh", b"fresh", mtime=second)
    door.wait_for_accepted()
    assert arrivals[0] >= second + 1


def test_a_file_dated_next_year_goes_and_hides_no_other(make, inbox, door):
    inbox.put("future", b"future", mtime=time.time() + YEAR)
    make().start()
    door.wait_for_accepted(1)
    inbox.put("other", b"other")
    door.wait_for_accepted(2)
    inbox.put("future", b"corrected")
    door.wait_for_accepted(3)
    assert door.bodies == [b"future", b"other", b"corrected"]


@pytest.mark.parametrize(
    ("settings", "mtime_ns", "identity"),
    [
        ({}, 1_700_000_000_900_000_001, "{path}/a.xml:1700000000:5"),
        ({}, -86_400_500_000_000, "{path}/a.xml:-86401:5"),
        ({"mtime_resolution": "nanosecond"}, 1_700_000_000_900_000_001, "{path}/a.xml:1700000000900000001:5"),
        ({"identity_root": "sftp://drop/"}, 0, "sftp://drop/a.xml:0:5"),
    ],
    ids=["default", "before 1970", "nanosecond", "identity_root"],
)
def test_the_identity_is_path_mtime_and_size(make, inbox, door, settings, mtime_ns, identity):
    os.utime(inbox.put("a.xml", b"12345"), ns=(0, mtime_ns))
    assert make(**settings).once() == 0
    assert [post.identity for post in door.posts] == [identity.format(path=inbox.path)]


def test_the_identity_has_the_path_as_configured_with_its_links_unresolved(make, inbox, door, tmp_path):
    (tmp_path / "current").symlink_to(inbox.path)
    inbox.put("a", b"a", mtime=1000)
    assert make(path="current").once() == 0
    assert door.posts[0].identity == f"{tmp_path}/current/a:1000:1"


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (None, ["application/json", "text/csv", "application/octet-stream"]),
        ("text/plain; charset=latin1", ["text/plain; charset=latin1"] * 3),
        (
            {"*.edi": "application/edifact", "a.*": "text/x-a"},
            ["text/x-a", "text/csv", "application/edifact"],
        ),
    ],
    ids=["guessed", "one value", "by glob"],
)
def test_the_content_type_is_set_or_guessed_from_the_name(make, inbox, door, setting, expected):
    for name in ("a.json", "b.CSV", "a.edi"):
        inbox.put(name, b"{}")
    assert make(content_type=setting).once() == 0
    assert [post.headers["content-type"] for post in door.posts] == expected


def test_check_counts_the_files_names_the_oldest_and_takes_none(make, inbox, door):
    inbox.put("first", b"1", mtime=86_400)
    inbox.put("second", b"2")
    result = make(after="delete").command("check")
    assert result.returncode == 0
    assert "2 would go; the oldest is first, from 1970-01-02" in " ".join(result.stdout.split())
    assert (door.posts, inbox.names()) == ([], ["first", "second"])
