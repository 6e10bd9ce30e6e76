"""Daemons that shape each request from its message."""

import email
import gzip
import json
import re
import time
import tomllib
from pathlib import Path

import pytest

from rig.brokers import Message
from rig.commands import doorstep
from rig.scripted_door import Reply
from rig.waiting import wait_until
from tests.system.operating import done, parked, state_becomes

PARTNER = "^(?P<partner>[^_]+)_"


@pytest.fixture
def endpoint(door):
    return lambda path, **keys: door.settings(url=None, flow=None, endpoint=door.url + path, **keys)


def test_a_file_goes_as_a_compressed_form_and_its_receipt_is_kept(inbox, door, make_daemon, endpoint):
    inbox.put("Acme Corp_7.ndjson", b"{}\n")
    inbox.put("bolt_8.gz", b"x")
    door.answer(
        lambda post: Reply(200, json.dumps({"success": "Acme" in post.path, "data": {"id": "R-1"}}).encode())
    )
    shape = {"method": "PUT", "multipart": "file", "form": {"partner": "{partner}"}, "compress": "gzip"}
    reply = {"accept_if": "success", "receipt": "data.id", "headers": {"X-Customer": "{partner}"}}
    daemon = make_daemon(
        source=inbox.source(after="delete", match=PARTNER),
        door=endpoint("/partners/{partner}/files/{name}", **shape, **reply),
    )

    assert daemon.once("--timeout", "1") == 75

    post = door.posts[0]
    head = f"Content-Type: {post.headers['content-type']}\r\n\r\n".encode()
    partner, file = email.message_from_bytes(head + gzip.decompress(post.body)).get_payload()
    assert (post.method, post.path) == ("PUT", "/partners/Acme%20Corp/files/Acme%20Corp_7.ndjson")
    assert (post.headers["x-customer"], partner.get_payload()) == ("Acme Corp", "Acme Corp")
    assert (file.get_content_type(), file.get_payload()) == ("application/x-ndjson", "{}\n")
    assert b"application/gzip" in gzip.decompress(door.posts[-1].body)
    assert inbox.names() == ["bolt_8.gz"]
    assert "receipt R-1" in done(daemon, "trace", "Acme Corp_7.ndjson")
    assert "accept_if is false" in daemon.events("exiting")[0]["detail"]
    assert "run it again" not in daemon.events("exiting")[0]["detail"]


def test_a_receipt_stays_out_of_the_journal(inbox, door, make_daemon):
    inbox.put("a", b"a")
    door.answer(Reply(202, b'{"id": "R-1"}'))
    daemon = make_daemon(source=inbox.source(), door=door.settings(receipt="id"))
    assert daemon.once() == 0
    assert (daemon.events("delivered")[0]["receipt"], "receipt" in door.journal("delivered")[0]) == (
        "R-1",
        False,
    )


def test_a_retry_a_restart_and_a_replay_make_the_same_request(broker, door, make_daemon, endpoint):
    queue = broker.new_queue()
    broker.publish(queue, b"order", headers={"customer": "Acme Corp"})
    door.answer(422)
    daemon = make_daemon(
        source=broker.source(queue, content_type="application/json"),
        door=endpoint("/{queue}/{header.customer}?at={date:%H%M%S}", headers={"X-To": "{header.customer}"}),
    )
    daemon.start().wait_for("refused")
    daemon.stop()
    first = door.posts[0]
    wait_until(lambda: not first.path.endswith(time.strftime("%H%M%S", time.gmtime())), "another second")
    daemon.start().wait_for("refused")
    done(daemon, "park")
    daemon.stop()
    door.answer(202)
    done(daemon, "parked replay", "--all")

    assert first.path.startswith(f"/{queue.name}/Acme%20Corp?at=")
    assert {(p.path, p.headers["x-to"], p.headers["content-type"]) for p in door.posts} == {
        (first.path, "Acme Corp", "application/json")
    }


def test_a_message_that_lacks_a_value_is_parked_and_replays_once_the_template_is_corrected(
    rabbitmq, door, make_daemon, endpoint
):
    queue = rabbitmq.new_queue()
    rabbitmq.publish(queue, b"order", headers={"customer": "acme"})
    daemon = make_daemon(
        source=rabbitmq.source(queue), door=endpoint("/{header.client}"), delivery={"park_after": 1}
    )
    assert (daemon.once(), door.requests) == (75, [])
    assert "{header.client}" in parked(daemon)[0]["reply"]

    daemon.config["door"] = endpoint("/{header.customer}")
    daemon.write_config()
    done(daemon, "parked replay", "--all")
    assert door.accepted[0].path == "/acme"


@pytest.mark.slow
def test_twins_that_differ_only_in_a_header_each_keep_their_own_copy(rabbitmq, door, make_daemon, endpoint):
    queue = rabbitmq.new_queue()
    rabbitmq.publish_many(queue, [Message(b"twin", None, {"to": to}) for to in "ab"])
    door.answer(422)
    daemon = make_daemon(
        source=rabbitmq.source(queue), door=endpoint("/{header.to}"), delivery={"in_flight": 2}
    )
    daemon.start().wait_for("refused", attempt=1, times=2)
    daemon.stop()
    done(daemon, "park")
    [entry] = parked(daemon)
    [dropped] = {post.path for post in door.posts if post.correlation == entry["correlation"]}
    done(daemon, "parked drop", "--all", "--yes")
    door.answer(202)
    assert (daemon.once(), {post.path for post in door.accepted}) == (0, {"/a", "/b"} - {dropped})


def test_a_header_is_found_by_its_jms_name_and_a_missing_one_is_named(activemq, door, make_daemon):
    queue = activemq.new_queue()
    activemq.publish(queue, b"order", headers={"correlation-id": "c-1", "type": "order"})
    daemon = make_daemon(
        source=activemq.source(queue, forward_headers=["JMSCorrelationID", "regoin"]),
        door=door.settings(headers={"X-Type": "{header.JMSType}"}),
    )
    assert daemon.once() == 0
    assert (door.posts[0].headers["jmscorrelationid"], door.posts[0].headers["x-type"]) == ("c-1", "order")
    assert ["no regoin header" in line["detail"] for line in daemon.events("forward_header_missing")] == [
        True
    ]


def test_each_flow_has_its_own_ceiling_and_stands_in_the_journal(inbox, door, make_daemon, tmp_path):
    (tmp_path / "flows").mkdir()
    (tmp_path / "flows" / "small.md").write_text("---\nmax_body_size: 2\n---\n")
    for name in ("small_1", "large_1", "small_2"):
        inbox.put(name, b"x" if name == "small_2" else b"xxx")
    daemon = make_daemon(
        source=inbox.source(match=PARTNER), door=door.settings(flow="{partner}", flow_file="flows/{flow}.md")
    )
    assert daemon.once() == 75
    assert [post.path for post in door.requests if post.path != "/journal"] == [
        "/queues/large",
        "/queues/small",
    ]
    assert [event["flow"] for event in door.journal("delivered")] == ["large", "small"]
    assert "over the ceiling of 2" in daemon.events("too_large")[0]["detail"]


def test_files_are_moved_by_their_values_and_never_out_of_the_archive(inbox, door, make_daemon, tmp_path):
    for name in ("acme_1", "no partner", ".._2", "bolt_3"):
        inbox.put(name, name.encode())
    source = inbox.source(
        after="move", move_to="archive/{partner}/{date:%Y}", match=PARTNER, default_excludes=False
    )
    daemon = make_daemon(source=source, door=door.settings(), delivery={"park_after": 1})
    assert daemon.once() == 75

    year = daemon.events("picked_up")[0]["time"][:4]
    moved = {
        str(path.relative_to(tmp_path / "archive"))
        for path in tmp_path.glob("archive/**/*")
        if path.is_file()
    }
    assert moved == {f"acme/{year}/acme_1", f"bolt/{year}/bolt_3", "no partner", ".._2"}
    assert door.bodies == [b"acme_1", b"bolt_3"]
    assert ["{partner}" in entry["reply"] for entry in parked(daemon)] == [True, True]


def test_a_file_is_not_moved_back_into_its_own_directory(inbox, door, start_daemon):
    inbox.put("inbox_1", b"x")
    daemon = start_daemon(
        source=inbox.source(after="move", move_to="{partner}", match=PARTNER), door=door.settings()
    )
    assert "directory being polled" in state_becomes(daemon, "held")[0]["held"]["reply"]
    assert not door.posts


def test_an_api_source_fills_what_every_message_has(start_site, door, make_daemon, endpoint):
    site = start_site("jira-cloud")
    site.add("one")
    daemon = make_daemon(source=site.settings(), door=endpoint("/{connector}/{date:%Y}/{correlation}"))
    assert daemon.once() == 0
    post = door.posts[0]
    assert post.path == f"/orders/{daemon.events('picked_up')[0]['time'][:4]}/{post.correlation}"
    daemon.config["door"] = endpoint("/{name}")
    assert daemon.once() == 78


@pytest.mark.parametrize(
    ("keys", "code", "words"),
    [
        ({"queue_path": "/{header.to}"}, 78, "door.queue_path: a file source can never fill {header.to}"),
        (
            {"headers": {"X-Queue": "{queue}"}},
            78,
            "door.headers.X-Queue: a file source can never fill {queue}",
        ),
        (
            {"flow": "{nmae}"},
            0,
            "door.flow: {nmae} is no placeholder, and stays as it is. Did you mean {name}?",
        ),
        ({"headers": {"X-File": "{ Name }"}}, 0, "Did you mean {name}?"),
        ({"queue_path": "/{partnr}"}, 0, "Did you mean {partner}?"),
        ({"queue_path": "/{region}"}, 0, "define it as a group of source.match"),
        ({"url": None, "flow": None, "endpoint": "http://127.0.0.1:1/{name}"}, 0, None),
        ({"accept_if": "lenght(errors) == `0`"}, 78, "no function lenght()"),
        ({"headers": {"X-Json": '{"file": "{name}", "n": {"a": 1}}'}}, 0, None),
    ],
)
def test_check_names_a_placeholder_that_cannot_work(inbox, door, make_daemon, keys, code, words):
    result = make_daemon(source=inbox.source(match=PARTNER), door=door.settings(**keys)).command(
        "check", "--offline"
    )
    assert result.returncode == code
    assert words in result.stdout + result.stderr if words else "warning" not in result.stdout


def test_a_dry_run_lists_what_would_go_where_and_touches_nothing(
    inbox, door, make_daemon, endpoint, tmp_path
):
    for name in ("bolt_2.xml", "acme_1.xml", "stray.xml", "Thumbs.db"):
        inbox.put(name, b"<a/>")
    daemon = make_daemon(
        source=inbox.source(after="move", move_to="done/{partner}", match=PARTNER),
        door=endpoint(
            "/{partner}?key=hush-hush&n={stem}", method="PUT", headers={"X-Key": "hush-hush {ext}"}
        ),
    )
    before = sorted(tmp_path.rglob("*"))

    lines = done(daemon, "run", "--dry-run").splitlines()

    moved = f"then moved to {tmp_path}/done"
    assert lines == [
        f"bolt_2.xml (4 bytes) -> PUT {door.url}/bolt?n=bolt_2; X-Key: *** xml; {moved}/bolt",
        f"acme_1.xml (4 bytes) -> PUT {door.url}/acme?n=acme_1; X-Key: *** xml; {moved}/acme",
        "stray.xml (4 bytes) would not be sent: source.move_to: it has no value for {partner}",
        "Thumbs.db would be ignored: left by an operating system, by its name",
        "2 would go, and 1 would not. Nothing was sent or changed.",
    ]
    assert (sorted(tmp_path.rglob("*")), door.connections) == (before, 0)


def test_a_dry_run_of_queues_says_what_cannot_be_known(door, make_daemon, endpoint):
    source = {"type": "stomp", "brokers": [door.address], "queues": ["/queue/a", "/amq/queue/b"]}
    daemon = make_daemon(source=source, door=endpoint("/{queue}/{header.to}"))

    first, second, unknown, _ = done(daemon, "run", "--dry-run").splitlines()

    assert first == f"/queue/a -> POST {door.url}/a/{{header.to}}"
    assert second == f"/amq/queue/b -> POST {door.url}/b/{{header.to}}"
    assert ("cannot be known" in unknown, door.connections, daemon.state_dir.exists()) == (True, 0, False)


def test_the_manuals_example_runs_as_it_stands(inbox, door, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/reference/requests.md").read_text()
    config, shown = re.findall(
        r"```(?:toml|console)\n(.*?)```", manual.replace("https://erp.example", door.url), re.S
    )
    (tmp_path / "orders.toml").write_text(f'state_dir = "state"\n{config}')
    inbox.put("acme_17.xml", bytes(912))
    inbox.put("notes.txt", bytes(40))
    door.answer(Reply(201, b'{"success": true, "data": {"id": 7}}'))

    assert doorstep("run", tmp_path / "orders.toml", "--dry-run").stdout == shown.partition("\n")[2]
    (inbox.path / "notes.txt").unlink()
    assert doorstep("run", tmp_path / "orders.toml", "--once").returncode == 0
    assert "receipt 7" in doorstep("trace", tmp_path / "orders.toml", "acme_17.xml").stdout


def test_init_writes_templates_and_a_header_that_is_one(inbox, tmp_path):
    settings = [f"source.path={inbox.path}", "door.endpoint=https://erp.example/{name}", "door.method=PUT"]
    settings += ["door.multipart=file", "door.form.kind={ext}", "door.headers.X-File={name}"]
    settings += ["delivery.in_flight=auto", "delivery.max_in_flight=8"]
    config = tmp_path / "orders.toml"

    result = doorstep("init", "file", config, *(f"--set={setting}" for setting in settings))

    assert result.returncode == 0, result.stderr
    written = tomllib.loads(config.read_text())
    assert (written["door"]["headers"], written["door"]["form"]) == ({"X-File": "{name}"}, {"kind": "{ext}"})
    assert written["delivery"] == {"in_flight": "auto", "max_in_flight": 8}
    secret = "--set=door.headers.X-Key=hush-hush-{name}"
    assert "is a secret" in doorstep("init", "file", tmp_path / "other.toml", secret).stderr


def test_a_parked_file_replays_once_the_pattern_finds_its_value(inbox, door, make_daemon, endpoint):
    inbox.put("acme-1", b"x")
    daemon = make_daemon(
        source=inbox.source(match=PARTNER), door=endpoint("/{partner}/{nmae}"), delivery={"park_after": 1}
    )
    assert daemon.once() == 75
    assert "{nmae}" in daemon.events("unknown_placeholder")[0]["detail"]
    daemon.config |= {"source": inbox.source(match="^(?P<partner>[a-z]+)"), "door": endpoint("/{partner}")}
    daemon.write_config()
    done(daemon, "parked replay", "--all")
    assert (door.posts[0].path, door.bodies) == ("/acme", [b"x"])
