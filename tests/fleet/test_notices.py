"""Notices and missed deadlines, through real daemons, a real SMTP server and an HTTP receiver."""

import email
import email.policy
import json
from contextlib import closing
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from apprise import Apprise

from connectors.runtime.notices import sending
from connectors.runtime.notices.notice import Notice, Trouble
from rig.commands import doorstep
from rig.ports import Ports
from rig.scripted_door import Reply, Silence
from rig.waiting import wait_until
from tests.system.operating import done, state_becomes, status_of
from tests.system.test_listener import Listener

ODD_NAME = "<b>*a*<!channel> `@here` {} [x](y).xml"


@pytest.fixture
def mail(hook, cleanup):
    """The mails that a second URL gets."""
    received = []

    async def keep(server, session, envelope):
        received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    server = Controller(
        SimpleNamespace(handle_DATA=keep),
        hostname="127.0.0.1",
        port=cleanup.enter_context(closing(Ports())).reserve(),
    )
    server.start()
    cleanup.callback(server.stop)
    with hook.file.open("a") as urls:
        urls.write(
            f"mailto://127.0.0.1:{server.port}?from=doorstep@example.com&to=ops@example.com&format=html\n"
        )
    return received


@pytest.fixture
def daemon(make_daemon, inbox, door, hook):
    return make_daemon(
        source=inbox.source(after="delete"), door=door.settings(), notify=hook.settings("200ms")
    )


@pytest.mark.slow
def test_a_held_file_is_told_by_mail_and_webhook_without_body_or_secret(daemon, inbox, door, hook, mail):
    inbox.put(ODD_NAME, b"private order")
    door.answer(Reply(422, b"cannot read 'private order'"))
    daemon.start()

    [notice] = hook.wait_for()
    [letter] = wait_until(lambda: mail, "a mail")

    assert notice["title"].endswith(": held")
    assert letter["subject"] == notice["title"]
    for words in ("answers 422", "<b>*a*<!channel>", f"doorstep park {daemon.config_file}"):
        assert words in notice["message"]
    html = letter.get_body(["html"]).get_content()
    assert ("&lt;b&gt;" in html, "<b>" in html) == (True, False)
    assert not any(text in str(notice) + html for text in ("private order", "rig-secret-token"))

    door.answer(202)
    assert hook.wait_for(2)[1]["title"].endswith("no longer held")
    daemon.wait_for("notified", times=2)
    assert "hush-hook-key" not in daemon.log


def test_a_chat_gets_a_name_that_has_no_markup_and_mentions_nobody(hook):
    hook.door.answer(200)
    service = Apprise.instantiate(f"mmost://{hook.door.address}/token?format=markdown")
    notice = Notice("orders", [Trouble("held", "It refuses {}", "Look.", ODD_NAME)])
    assert sending.send(sending.Recipient("", service), notice).result(30)
    text = hook.wait_for()[0]["text"]
    assert ("channel" in text, set(text) & set("<>@"), "*a*" in text) == (True, set(), False)


def test_an_outage_and_a_parked_message_are_told(daemon, inbox, door, hook):
    inbox.put("a", b"a")
    door.answer(503)
    daemon.start()
    assert "The sink door takes nothing: it answers 503" in hook.wait_for()[0]["message"]
    done(daemon, "park")
    wait_until(
        lambda: any("1 message(s) are parked" in n["message"] for n in hook.wait_for()), "a second notice"
    )


@pytest.mark.slow
def test_a_stop_on_a_credential_is_told_once_and_so_is_the_recovery(daemon, inbox, door, hook):
    inbox.put("a", b"a")
    door.answer(401)
    assert [daemon.start().wait() for _ in range(2)] == [77, 77]
    [notice] = hook.wait_for()
    assert "a credential was refused" in notice["message"]

    door.answer(202)
    daemon.start()
    assert hook.wait_for(2)[1]["title"].endswith("no longer stopped")


@pytest.mark.slow
def test_a_receiver_that_hangs_delays_no_delivery_and_no_stop(daemon, inbox, door, hook):
    hook.file.write_text(f"json://{hook.door.address}/?rto=600")
    hook.door.answer(Silence())
    daemon.config["expect"] = [{"name": "orders", "every": "100ms"}]
    daemon.start()
    hook.door.wait_for_posts()
    inbox.put("a", b"a")
    door.wait_for_accepted()
    assert daemon.stop() == 0


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"SERVICE_RESULT": "watchdog", "EXIT_STATUS": "KILL"}, "it hung"),
        ({"SERVICE_RESULT": "signal", "EXIT_STATUS": "KILL"}, "it was killed (signal, KILL)"),
        ({"SERVICE_RESULT": "exit-code"}, "its config or its state cannot be used"),
        ({"SERVICE_RESULT": "signal"}, None),
        ({"SERVICE_RESULT": "success", "EXIT_STATUS": "0"}, None),
    ],
)
def test_systemd_tells_of_a_death_even_if_the_rest_of_the_config_is_wrong(daemon, hook, variables, words):
    daemon.config["source"]["type"] = "wrong"
    daemon.write_config()
    assert doorstep("notify", "--ended", daemon.config_file, env=variables).returncode == 0
    assert [words in notice["message"] for notice in hook.wait_for(0)] == ([True] if words else [])


def test_the_test_notice_names_each_url_by_its_line(daemon, hook, mail):
    assert done(daemon, "notify").splitlines() == ["line 3 (JSON): sent", "line 4 (E-Mail): sent"]
    assert (len(hook.wait_for()), len(mail)) == (1, 1)
    hook.door.answer(500)
    failed = daemon.command("notify")
    assert (failed.returncode, "line 3 (JSON): not taken" in failed.stdout) == (75, True)


@pytest.mark.parametrize("line", ["slak://hush-key/b/c", "hush-key", "mailto://", "json://hush-key json://b"])
def test_a_bad_url_is_named_by_file_key_and_line_and_never_shown(daemon, hook, line):
    hook.file.write_text(f"\ufeff# a comment\r\n{line}\r\n")
    assert daemon.start().wait() == 78
    assert f"{daemon.config_file}: notify.urls_file: line 2 of {hook.file}" in daemon.log
    assert "hush-key" not in daemon.log


def test_the_other_urls_hear_that_a_wrong_line_has_stopped_it(daemon, hook):
    hook.file.write_text(f"json://{hook.door.address}/  # the operators\nops@example.com\n")
    assert daemon.start().wait() == 78
    assert "The daemon has stopped" in hook.wait_for()[0]["message"]


@pytest.mark.slow
def test_a_pause_is_no_all_clear_and_a_file_that_is_passed_over_is_told(daemon, inbox, door, hook):
    inbox.put("held", b"held")
    door.answer(lambda request: 422 if request.body == b"held" else 413)
    daemon.config["delivery"]["in_flight"] = 2
    daemon.start().wait_for("notified")
    done(daemon, "pause")
    status_of(daemon)  # It takes longer than the end of a trouble would take to be told.
    done(daemon, "resume")
    inbox.put("large", b"large")
    assert [notice["title"].rpartition(": ")[2] for notice in hook.wait_for(2)] == ["held", "passed over"]


@pytest.mark.slow
def test_a_missed_deadline_shows_everywhere_until_the_message_comes(feed, door, hook, make_daemon):
    expect = [{"name": "any", "every": "1h"}, {"name": "acme's orders", "every": "1h", "match": "*61636d65*"}]
    daemon = make_daemon(
        source=feed.source(),
        door=door.settings(),
        expect=expect,
        notify=hook.settings(),
        http={"listen": "127.0.0.1:0"},
    )
    assert daemon.once() == 0
    file = daemon.state_dir / "arrivals.json"
    stored = json.loads(file.read_text())
    for watch in stored["by_name"].values():
        watch["start"] -= 7200  # As if the daemon had been down since.
    file.write_text(json.dumps(stored))
    feed.put(b"other")
    daemon.start().wait_for("no_longer_overdue", expect="any")

    status, code = state_becomes(daemon, "overdue")
    assert (code, [overdue["name"] for overdue in status["overdue"]]) == (1, ["acme's orders"])
    metrics = Listener(daemon)
    assert [metrics.value("overdue", expect=each["name"]) for each in expect] == [0, 1]
    assert metrics.get("/readyz")[0] == 200
    assert "acme's orders is overdue" in hook.wait_for()[0]["message"]

    feed.put(b"acme")
    daemon.wait_for("no_longer_overdue", times=2)
    assert status_of(daemon)[1] == 0


def test_totals_and_the_last_delivery_outlast_a_restart_and_a_reload(inbox, door, make_daemon):
    daemon = make_daemon(
        source=inbox.source(after="delete"), door=door.settings(), http={"listen": "127.0.0.1:0"}
    )
    inbox.put("a", b"a")
    assert daemon.once() == 0
    inbox.put("b", b"b")
    daemon.start().wait_for("delivered")
    before = status_of(daemon)[0]["totals"]
    done(daemon, "reload")
    metrics = Listener(daemon)
    metrics.url = daemon.wait_for("listening", times=2)["url"]

    assert (before["delivered"], status_of(daemon)[0]["totals"]) == (2, before)
    assert metrics.value("messages_delivered_total") == 2
    assert metrics.value("last_delivery_timestamp_seconds") == before["last_delivery"] > before["since"]
    daemon.kill()
    assert status_of(daemon)[0]["totals"] == before
