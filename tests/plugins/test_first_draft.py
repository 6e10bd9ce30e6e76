"""The contract is safe by default: a source whose author knew none of its traps still works."""

import itertools
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

from connectors.contract import Manifest
from connectors.testing import SourceConformance, Trial
from rig.dovecot import PASSWORD
from rig.waiting import wait_until
from tests.plugins.examples import imported


@pytest.fixture
def make_draft(dovecot, door, make_daemon, tmp_path):
    (package := tmp_path / "plugins" / "draft-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: draft\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[doorstep.connectors]\ndraft = first_draft\n")
    shutil.copy(Path(__file__).with_name("first_draft.py"), package.parent)

    def make(**source):
        return make_daemon(
            source={"type": "draft", **dovecot.settings(), **source},
            door=door.settings(),
            delivery={"in_flight": 8, "retry_initial": "50ms", "retry_max": "100ms"},
            env={"PYTHONPATH": os.pathsep.join(filter(None, [str(package.parent), os.getenv("PYTHONPATH")]))},
        )

    return make


@pytest.mark.slow
def test_each_mail_arrives_once_after_an_outage(make_draft, dovecot, door):
    door.answer(503)
    for number in range(3):
        dovecot.add(f"order {number}")
    make_draft().start()
    door.wait_for_posts(8)

    door.answer(202)
    wait_until(lambda: not dovecot.count_unread(), "all mail to be read")
    dovecot.add("the last order")

    wait_until(lambda: any(b"last" in post.body for post in door.accepted), "the last mail")
    assert sorted(post.identity for post in door.accepted) == [f"mail-{uid}" for uid in (1, 2, 3, 4)]


@pytest.mark.slow
def test_once_ends_well_when_all_is_delivered(make_draft, dovecot, door):
    dovecot.add("order")

    result = make_draft().command("run", "--once", "--timeout=3")

    assert (result.returncode, len(door.accepted), dovecot.count_unread()) == (0, 1, 0), result.stderr
    assert "CaughtUp" in result.stderr


@pytest.mark.slow
def test_its_password_may_be_in_a_file(make_draft, tmp_path):
    (file := tmp_path / "password").write_text(f"{PASSWORD}\n")
    draft = make_draft(password=None, password_file=file)

    check, shown = draft.command("check"), draft.command("config show")

    assert (check.returncode, shown.returncode) == (0, 0), check.stdout + check.stderr
    assert PASSWORD not in check.stdout + shown.stdout


@pytest.mark.parametrize("command", ["check", "run --once"])
def test_a_server_that_is_down_gives_the_cause_and_no_traceback(make_draft, dovecot, command):
    dovecot.fail()

    result = make_draft().command(command)

    output = result.stdout + result.stderr
    assert (result.returncode, "Connection refused" in output, "Traceback" in output) == (75, True, False), (
        output
    )


class TestTheSuiteCatches:
    """Each of these has a fault that the runtime cannot mend."""

    draft = imported("tests.plugins.first_draft")

    @pytest.fixture
    def run(self, dovecot, tmp_path):
        class Impatient(Trial):
            def run(self, **options):
                return super().run(**options | {"patience": 1})

        def run(connector, rule):
            trial = Impatient(connector, {"type": "draft", **dovecot.settings()}, tmp_path / "trial")
            rule(SourceConformance(), dovecot, trial)

        return run

    def test_a_source_that_never_says_caught_up(self, run):
        with pytest.raises(AssertionError, match="CaughtUp"):
            run(self.draft.Draft, SourceConformance.test_once_ends_as_soon_as_the_source_has_caught_up)

    def test_a_source_that_wrongly_claims_to_track_its_items(self, run):
        class Boaster(self.draft.Draft):
            tracks_its_items = True

            async def fetch(self, since):
                async for mail in super().fetch(since):
                    yield mail
                    if next(offers) == 6:
                        return

        offers = itertools.count(1)
        with pytest.raises(AssertionError):
            run(Boaster, SourceConformance.test_an_outage_of_the_sink_repeats_nothing)

    def test_settling_over_a_connection_that_is_gone(self, run):
        class Clinger(self.draft.Draft):
            imap = None

            def connect(self):
                self.imap = self.imap or super().connect()
                return nullcontext(self.imap)

            async def open(self):
                pass

        with pytest.raises(TimeoutError, match="stands still"):
            run(Clinger, SourceConformance.test_it_goes_on_when_its_connection_is_cut_during_a_delivery)

    def test_a_password_that_is_plain_text(self, tmp_path):
        class Plain(self.draft.DraftSettings):
            password: str

        class Careless(self.draft.Draft):
            manifest = Manifest("draft", "Draft", Plain)

        with pytest.raises(AssertionError, match="SecretStr"):
            SourceConformance().test_a_secret_is_declared_as_one(Trial(Careless, {}, tmp_path))
