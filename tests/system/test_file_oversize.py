"""Files over the ceiling, and files that the door answers with 413."""

import hashlib
import json
import os
import re
from pathlib import Path

import pytest

BIG = b"x" * 101


@pytest.fixture
def set_ceiling(tmp_path):
    def set_ceiling(size):
        (tmp_path / "draft").write_text(f"---\nmax_body_size: {size}\n---\n")
        return (tmp_path / "draft").replace(tmp_path / "flow.md")

    return set_ceiling


@pytest.fixture
def make(make_daemon, inbox, door, set_ceiling):
    def make(ceiling=100, **source):
        return make_daemon(
            source=inbox.source(after="delete", **source),
            door=door.settings(flow_file=set_ceiling(ceiling)),
            delivery={"park_after": 1},
        )

    return make


def refuse_big(post):
    return 413 if post.body == BIG else 202


def test_a_file_over_the_ceiling_stays_is_reported_once_and_goes_when_that_is_raised(
    make, inbox, door, set_ceiling
):
    inbox.put("big", BIG)
    daemon = make().start()
    for _ in range(3):
        inbox.put("just-fits", BIG[1:])
        inbox.wait_for_names("big")
    set_ceiling(101)
    inbox.wait_for_names()
    assert [post.body for post in door.posts] == [BIG[1:]] * 3 + [BIG]
    (report,) = daemon.events("too_large")
    assert "101 bytes, over the ceiling of 100" in report["detail"]
    assert daemon.events("passed_over") == daemon.events("parked") == []


def test_hold_keeps_the_order_until_the_ceiling_is_raised(make, inbox, door, set_ceiling):
    inbox.put("big", BIG)
    inbox.put("small", b"small")
    daemon = make(oversize="hold").start()
    daemon.wait_for("too_large")
    set_ceiling(101)
    inbox.wait_for_names()
    assert [post.body for post in door.posts] == [BIG, b"small"]
    assert daemon.events("parked") == []


@pytest.mark.parametrize("ceiling", [100, 1000], ids=["over the ceiling", "413"])
def test_hold_ends_when_the_file_is_removed(make, inbox, door, ceiling):
    big = inbox.put("big", BIG)
    inbox.put("small", b"small")
    door.answer(refuse_big)
    daemon = make(ceiling, oversize="hold").start()
    daemon.wait_for("too_large")
    big.unlink()
    inbox.wait_for_names()
    order = [event["event"] for event in daemon.events() if event["event"] in ("withdrawn", "delivered")]
    assert (order, door.bodies) == (["withdrawn", "delivered"], [b"small"])


def test_a_413_passes_the_file_over_and_once_says_so(make, inbox, door):
    inbox.put("big", BIG)
    inbox.put("small", b"small")
    door.answer(refuse_big)
    daemon = make(1000)
    assert daemon.once() == 75
    assert "big: too large for the door" in daemon.events("exiting")[0]["detail"]
    assert ([post.status for post in door.posts], inbox.names()) == ([413, 202], ["big"])


@pytest.mark.parametrize("ceiling", [1000, "10 MiB"], ids=["over the ceiling", "413"])
def test_a_reference_goes_once_in_place_of_the_file_which_stays(make, inbox, door, ceiling):
    body = os.urandom(5 * 2**20 + 1)
    file = inbox.put(os.fsdecode(b"caf\xe9.pdf"), body, mtime=1000)
    inbox.put("small", b"small")
    door.answer(lambda post: 413 if post.size > 1000 else 202)
    daemon = make(ceiling, oversize="reference")
    assert (daemon.once(), daemon.once()) == (0, 0)
    reference, small = door.accepted
    digest = hashlib.sha256(body).hexdigest()
    assert json.loads(reference.body) == {
        "path": str(file),
        "size": len(body),
        "mtime": 1000,
        "sha256": digest,
    }
    assert reference.headers["content-type"] == "application/json"
    assert (small.body, inbox.names()) == (b"small", [file.name])


def test_a_reference_that_is_too_large_itself_is_passed_over(make, inbox, door):
    inbox.put("big", BIG)
    assert make(10, oversize="reference").once() == 75
    assert (door.posts, inbox.names()) == ([], ["big"])


def test_a_file_over_the_memory_guard_is_never_read(start_daemon, inbox, door):
    size = 128 * 2**20 + 1
    with (inbox.path / "huge").open("wb") as file:
        file.truncate(size)
    daemon = start_daemon(source=inbox.source(), door=door.settings())
    daemon.wait_for("too_large", size=size)
    bytes_read = re.search(r"rchar: (\d+)", Path(f"/proc/{daemon.pid}/io").read_text())[1]
    assert int(bytes_read) < size / 2
    assert door.posts == []
