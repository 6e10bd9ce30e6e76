import json
import subprocess
import sys
from urllib.parse import quote

import pytest


def test_a_door_that_never_ran_lists_nothing_and_needs_no_tokens(own_door):
    (own_door.folder / "main.token").unlink()
    assert own_door.read("messages") == own_door.read("journal") == []
    assert own_door.run("messages").stdout == "No messages.\n"
    assert not (own_door.folder / "door-data").exists()


def test_json_has_everything_and_a_limit_says_what_it_left_out(door, flow):
    name = flow()
    ids = [door.post(name).json()["id"] for _ in range(53)]

    assert [message["id"] for message in door.read("messages", "--flow", name)] == ids
    limited = door.run("messages", "--flow", name, "--limit", "2", "--json")
    assert [message["id"] for message in json.loads(limited.stdout)] == ids[-2:]
    assert "The newest 2 of 53 messages" in limited.stderr

    _, *rows, note = door.run("messages", "--flow", name).stdout.splitlines()
    assert [int(row.split()[0]) for row in rows] == ids[3:]
    assert "The newest 50 of 53 messages" in note
    assert len(door.run("journal", "--flow", name, "--limit", "0").stdout.splitlines()) == 1 + 53


def test_body_writes_the_exact_bytes(door, flow):
    body = bytes(range(256)) + b"\r\n"
    assert door.run("messages", "--body", str(door.post(flow(), body).json()["id"])).stdout_bytes == body


@pytest.mark.parametrize("arguments", [("messages", "--body", "9" * 30), ("trace", "0" * 32)])
def test_asking_for_what_is_not_there_exits_1(door, arguments):
    result = door.run(*arguments)
    assert result.exit_code == 1
    assert arguments[-1] in result.stderr


def test_hostile_text_stays_text_in_tables(door, flow):
    name, hostile = flow(), "[red]\x1b[2J\n\u202e[/x]"
    answer = door.post(name, content_disposition=f"attachment; filename*=UTF-8''{quote(hostile, safe='')}")
    correlation = answer.json()["correlation"]
    door.post_events({"event": hostile, "time": "2026-01-01", "flow": name, "correlation": correlation})

    for arguments in (("messages", "--flow", name), ("journal", "--flow", name), ("trace", correlation)):
        table = door.run(*arguments).stdout
        assert r"[red]\x1b[2J\n\u202e[/x]" in table
        assert table.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("disposition", "filename"),
    [
        (b'attachment; filename="plain; name.txt"', "plain; name.txt"),
        (b"attachment; filename*=UTF-8''caf%C3%A9; filename=\"caf_\"", "café"),
        (b"attachment; filename*=UTF-8''caf%E9", r"caf\xe9"),
        (b"attachment; filename*=a; filename*0=b", None),
        (b"\xff;;=", None),
    ],
)
def test_any_content_disposition_can_be_listed(door, flow, disposition, filename):
    name = flow()
    door.post(name, content_disposition=disposition)
    assert door.read("messages", "--flow", name)[0]["filename"] == filename


def test_loading_the_commands_does_not_load_the_server():
    script = "import sys, connectors.cli.door; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"starlette", "uvicorn", "gateway_client.local_door"} & set(modules.stdout.split())
