import base64
import hashlib
import re
from pathlib import Path
from urllib.parse import quote

import pytest

MIB = 1024 * 1024


def test_a_message_is_stored_with_its_bytes_and_what_its_headers_say(door, flow):
    name, body = flow(), bytes(range(256)) * 1000
    answer = door.post(
        name,
        body,
        content_type="application/pdf",
        idempotency_key="/in/caf%C3%A9.pdf:1:2",
        x_correlation_id="AB" * 16,
        x_connector="scans",
        content_disposition="attachment; filename=\"caf_.pdf\"; filename*=UTF-8''caf%C3%A9.pdf",
    )

    assert answer.status_code == 202
    [message] = door.read("messages", "--flow", name)
    assert base64.b64decode(message.pop("body_base64")) == body
    assert message.pop("headers")["content-length"] == "256000"
    assert message == {
        "id": answer.json()["id"],
        "time": answer.json()["time"],
        "flow": name,
        "identity": "/in/caf%C3%A9.pdf:1:2",
        "correlation": "ab" * 16,
        "connector": "scans",
        "credential": "main",
        "size": len(body),
        "sha256": hashlib.sha256(body).hexdigest(),
        "content_type": "application/pdf",
        "filename": "café.pdf",
    }


def test_an_empty_body_is_a_message(door, flow):
    name = flow()
    assert door.post(name, b"").status_code == 202
    assert [(m["size"], m["body_base64"]) for m in door.read("messages", "--flow", name)] == [(0, "")]


@pytest.mark.parametrize("headers", [{}, {"x_correlation_id": "not hex"}])
def test_a_missing_or_malformed_correlation_is_replaced(door, flow, headers):
    answer = door.post(flow(), **headers)
    assert re.fullmatch("[0-9a-f]{32}", answer.json()["correlation"])
    assert answer.headers["x-correlation-id"] == answer.json()["correlation"]


def test_no_secret_reaches_the_store_or_the_log(door, flow):
    assert door.post(flow(), x_api_key="other-secret").status_code == 202
    assert door.post(flow(), token="wrong-secret").status_code == 401
    written = b"".join(path.read_bytes() for path in [door.log_file, *(door.folder / "door-data").iterdir()])
    assert b"x-api-key" in written
    assert not re.search(b"main-token|other-secret|wrong-secret", written)


@pytest.mark.parametrize("header", [b"", b"Bearer", b"Bearer wrong", b"Basic main-token", b"Bearer \xff"])
def test_a_wrong_credential_gets_401_whether_or_not_the_flow_exists(door, flow, header):
    for path in (f"/queues/{flow()}", "/queues/absent", "/journal"):
        assert door.client.post(path, content=b"x", headers={"Authorization": header}).status_code == 401


def test_a_credential_gets_403_outside_its_flows(door, flow):
    assert door.post(flow(), token="narrow-token").status_code == 403
    assert door.post(door.flow("allowed"), token="narrow-token").status_code == 202


def test_the_probe_answers_as_a_post_would(door, flow):
    def probe(name, token):
        return door.client.head(f"/queues/{name}", headers={"Authorization": f"Bearer {token}"}).status_code

    name = flow()
    assert [probe(name, token) for token in ("main-token", "wrong", "narrow-token")] == [200, 401, 403]
    assert probe("absent", "main-token") == 404
    assert door.read("journal", "--flow", name) == []


def test_a_flow_gets_404_until_its_file_exists_and_again_once_it_is_gone(door):
    assert door.post("late").status_code == 404
    assert door.post(door.flow("late")).status_code == 202
    (door.folder / "flows/late.md").unlink()
    assert door.post("late").status_code == 404


@pytest.mark.parametrize("name", ["../outside", "{folder}/outside", "nul\0", "x" * 300, ""])
def test_a_flow_name_never_leaves_the_flows_folder(door, name):
    (door.folder / "outside.md").write_text("---\nname: outside\n---\n")
    assert door.post(quote(name.format(folder=door.folder), safe="")).status_code == 404


def test_the_ceiling_follows_the_flow_file(door, flow):
    name = flow("max_body_size: 10")
    assert [door.post(name, b"x" * size).status_code for size in (10, 11, 4 * MIB)] == [202, 413, 413]
    door.flow(name, "max_body_size: 1 KiB")
    assert door.post(name, b"x" * 11).status_code == 202


@pytest.mark.parametrize(
    ("token", "size", "status"),
    [("wrong", 1, 401), ("narrow-token", 1, 403), ("main-token", 128 * MIB + 1, 413)],
)
def test_headers_alone_are_answered_and_the_connection_is_closed(door, flow, token, size, status):
    connection, first = door.announce(flow("max_body_size: 1 GiB"), size, token)
    with connection:
        assert first == status
        while connection.recv(4096):
            pass


def test_a_body_without_a_length_gets_411(door, flow):
    assert door.post(flow(), iter([b"chunked"])).status_code == 411


def test_only_messages_spend_the_rate(door, flow):
    name, event = flow(), {"event": "started", "time": "2026-01-01T00:00:00Z"}
    slow = {"Authorization": "Bearer slow-token"}
    assert door.client.head(f"/queues/{name}", headers=slow).status_code == 200
    assert door.post_events(event, token="slow-token").status_code == 202

    assert door.post(name, token="slow-token").status_code == 202
    over = door.post(name, token="slow-token")

    assert over.status_code == 429
    assert 50 < int(over.headers["retry-after"]) <= 100
    assert door.post_events(event, token="slow-token").status_code == 202
    assert door.post(name).status_code == 202


def test_uploads_share_one_budget_of_memory(door, flow, until):
    name = flow()
    (first, _), (second, status) = door.announce(name, 128 * MIB), door.announce(name, 128 * MIB)
    with first, second:
        assert status == 100
        full = door.post(name)
        assert (full.status_code, full.headers["retry-after"]) == (503, "1")
    until(lambda: door.post(name).status_code == 202)
    assert [message["size"] for message in door.read("messages", "--flow", name)] == [1]


def test_headers_without_end_are_cut_off(door):
    with door.connect() as connection:
        connection.sendall(b"POST /journal HTTP/1.1\r\nX-Long: ")
        with pytest.raises(ConnectionError):
            connection.sendall(b"x" * 64 * MIB)


def test_the_shipped_config_takes_a_message_for_each_flow(own_door):
    shipped = Path(__file__).parents[3] / "config"
    own_door.config.write_bytes((shipped / "door.toml").read_bytes())
    for name in ("orders", "documents"):
        (own_door.folder / f"{name}.token").write_bytes(f"\ufeff{name}-token\r\n".encode())
        (own_door.folder / f"flows/{name}.md").write_bytes((shipped / f"flows/{name}.md").read_bytes())
    own_door.start(DOORSTEP_LOCAL_DOOR_LISTEN="127.0.0.1:0")

    for name in ("orders", "documents"):
        answers = [own_door.post(name, token=f"{name}-token", idempotency_key="one") for _ in range(2)]
        assert [answer.json()["outcome"] for answer in answers] == ["accepted", "duplicate"]
