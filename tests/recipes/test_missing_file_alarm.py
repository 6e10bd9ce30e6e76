import email
import email.policy
import time
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller

from rig.ports import HOST, Ports
from rig.skewed_clock import SkewedClock
from rig.waiting import wait_until

DAY = 86_400
UNTIL_NOON_TOMORROW = DAY - int(time.time()) % DAY + DAY // 2  # far from a deadline


@pytest.fixture
def mails():
    return []


@pytest.fixture
def smtp_address(mails, cleanup):
    async def keep(server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mails.append(f"{mail['subject']}\n{mail.get_body(('plain',)).get_content()}")
        return "250 OK"

    cleanup.callback((ports := Ports()).close)
    server = Controller(SimpleNamespace(handle_DATA=keep), hostname=HOST, port=ports.reserve())
    server.start()
    cleanup.callback(server.stop)
    return f"{HOST}:{server.port}"


@pytest.fixture
def clock(tmp_path):
    return SkewedClock(tmp_path)


@pytest.fixture
def recipe(follow, inbox, door, smtp_address):
    files = {"erp.token": "a-token"}
    files["notify.urls"] = f"mailto://{smtp_address}?from=doorstep@example.com&to=ops@example.com"
    replacements = {"/srv/bank": inbox.path, "https://erp.example.com": door.url}
    return follow("missing-file-alarm", replacements, files)


def test_the_test_mail_arrives(recipe, mails):
    recipe.run("doorstep notify bank.toml")

    assert len(mails) == 1


@pytest.mark.slow
def test_a_missed_deadline_sends_one_mail_and_only_the_statement_ends_the_alarm(recipe, inbox, mails, clock):
    recipe.daemon_env = clock.env
    clock.set(UNTIL_NOON_TOMORROW)
    recipe.start().wait_for_state("idle")
    assert (recipe.stop(), mails) == (0, [])

    clock.set(UNTIL_NOON_TOMORROW + 7 * DAY)
    recipe.start()

    wait_until(lambda: mails, "the alarm")
    assert recipe.shown("the bank statement")[0] in mails[0]
    inbox.put("rates.xml", b"<rates/>")
    inbox.wait_for_names()
    assert "overdue" in recipe.run("doorstep status bank.toml", exit_code=1)
    assert len(mails) == 1

    inbox.put("statement-17.xml", b"<statement/>")

    wait_until(lambda: mails[1:], "the all-clear")
    assert "no longer overdue" in mails[1]
    recipe.run("doorstep status bank.toml", exit_code=0)
    assert "statement-17.xml" in recipe.run("doorstep trace bank.toml 'statement-*'")
