import shutil
import socket
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import psutil
import pytest


def refusal(result):
    assert result.exit_code == 78
    [line] = result.stderr.splitlines()
    return line


@pytest.mark.slow
def test_every_accepted_message_survives_sigkill_and_is_still_known_as_a_repeat(own_door, until):
    name, accepted = own_door.flow("orders", "dedup_key: identity"), []
    own_door.start()

    def send(lane):
        with suppress(httpx.TransportError):
            for number in range(100_000):
                assert own_door.post(name, idempotency_key=f"{lane}-{number}").status_code == 202
                accepted.append(f"{lane}-{number}")

    with ThreadPoolExecutor(8) as pool:
        lanes = pool.map(send, range(8))
        try:
            until(lambda: len(accepted) > 200)
        finally:
            own_door.process.kill()
        list(lanes)
    own_door.kill()

    assert set(accepted) <= {message["identity"] for message in own_door.read("messages")}
    assert own_door.start().post(name, idempotency_key=accepted[-1]).json()["outcome"] == "duplicate"


def test_sigterm_exits_0_without_waiting_for_a_stalled_upload(own_door):
    own_door.start().post(own_door.flow("orders"))
    connection, _ = own_door.announce("orders", 10)
    with connection:
        own_door.process.terminate()
        assert own_door.process.wait(30) == 0
        assert connection.recv(4096) == b""
    assert "Traceback" not in own_door.log
    assert len(own_door.read("messages")) == 1


@pytest.mark.slow
def test_stalled_headers_and_a_stalled_body_have_a_deadline(own_door):
    own_door.configure('request_timeout = "1s"')
    own_door.start()
    upload, _ = own_door.announce(own_door.flow("orders"), 10)
    with upload, own_door.connect() as headers:
        upload.sendall(b"half")
        headers.sendall(b"POST /queues/orders HTTP/1.1\r\nHost")
        assert upload.recv(4096).startswith(b"HTTP/1.1 408")
        assert headers.recv(4096) == b""
    assert own_door.read("messages") == []


def test_a_token_is_rotated_without_a_restart_and_gets_503_while_unreadable(own_door):
    name, token_file = own_door.flow("allowed"), own_door.folder / "main.token"
    own_door.start()

    token_file.unlink()
    assert own_door.post(name).status_code == 503
    assert str(token_file) in own_door.log
    assert own_door.post(name, token="narrow-token").status_code == 202

    token_file.write_text("rotated")
    assert [own_door.post(name, token=token).status_code for token in ("main-token", "rotated")] == [401, 202]


def test_a_same_size_edit_is_seen_in_files_that_had_long_stood_still(own_door, until):
    name, token_file = own_door.flow("orders", "max_body_size: 1"), own_door.folder / "main.token"
    own_door.start()
    until(lambda: time.time() - (own_door.folder / "flows/orders.md").stat().st_ctime > 1.1)
    assert own_door.post(name, b"xx").status_code == 413

    own_door.flow(name, "max_body_size: 2")
    token_file.write_text("next-token\n")

    assert own_door.post(name, b"xx", token="next-token").status_code == 202


if sys.platform == "linux":

    def test_a_disk_that_takes_no_more_gets_503_until_it_does(own_door):
        name = own_door.flow("orders", "dedup_key: identity")
        process = psutil.Process(own_door.start().process.pid)
        limits = process.rlimit(psutil.RLIMIT_FSIZE)

        def post(number):
            return own_door.post(name, b"x" * 400_000, idempotency_key=str(number))

        process.rlimit(psutil.RLIMIT_FSIZE, (1_000_000, limits[1]))
        assert [post(number).status_code for number in range(4)] == [202, 202, 503, 503]
        assert len(own_door.read("messages")) == 2

        process.rlimit(psutil.RLIMIT_FSIZE, limits)
        assert post(2).json()["outcome"] == "accepted"


def test_a_store_removed_from_under_the_door_gets_503(own_door):
    own_door.start()
    shutil.rmtree(own_door.folder / "door-data")
    answer = own_door.post(own_door.flow("orders"))
    assert answer.status_code == 503
    assert "Restart the door" in answer.json()["error"]


def test_a_port_in_use_exits_78(own_door, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setenv("DOORSTEP_LOCAL_DOOR_LISTEN", f"127.0.0.1:{taken.getsockname()[1]}")
        assert "is in use. Stop what listens there" in refusal(own_door.run("serve"))


def test_a_store_held_by_another_door_exits_78(door):
    assert "data_dir: another door holds" in refusal(door.run("serve"))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('flows_dir = "absent"', "absent is not a directory. Create it"),
        ('data_dir = "main.token/data"', "data_dir: cannot write in"),
        ('flow_dir = "flows"', 'Did you mean "flows_dir"?'),
        ('[[credentials]]\nname = "none"', "credentials[0].token_file: is missing"),
        ('[[credentials]]\nname = "twin"\ntoken = "main-token"', "two have the same token"),
    ],
)
def test_a_wrong_config_exits_78_with_one_line(own_door, settings, words):
    own_door.configure(settings)
    assert words in refusal(own_door.run("serve"))


@pytest.mark.parametrize("command", ["serve", "messages"])
def test_a_newer_or_damaged_store_is_refused_and_left_alone(own_door, command):
    store = own_door.folder / "door-data/door.sqlite3"
    store.parent.mkdir()
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 99")
    before = store.read_bytes()
    assert "newer Doorstep (schema 99" in refusal(own_door.run(command))
    assert store.read_bytes() == before

    store.write_bytes(b"garbage" * 1000)
    assert "if it is damaged, move it away" in refusal(own_door.run(command))
