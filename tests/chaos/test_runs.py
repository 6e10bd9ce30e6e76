"""Short runs: the real build passes, and builds that are broken on purpose do not."""

import sys

import pytest

from rig.brokers import BrokerMissingError
from rig.chaos.faults import FAULTS
from rig.chaos.plan import Beside, Moment, Plan, Step, make_plan
from rig.chaos.run import run
from rig.chaos.scenarios import SCENARIOS
from rig.chaos.server import ServerMissingError
from rig.commands import BIN_DIR
from rig.folders import OpenSSH

pytestmark = pytest.mark.slow

BY_NAME = {scenario.name: scenario for scenario in SCENARIOS}

SETTLES_ON_PICKUP = """
import asyncio
from connectors.sources.{source} import {connector} as Connector

normalize = Connector.normalize

def settle_and_normalize(self, raw):
    asyncio.ensure_future(raw.settle())
    raw.settle = lambda: asyncio.sleep(0)
    return normalize(self, raw)

Connector.normalize = settle_and_normalize
"""
TAKES_A_302_FOR_SUCCESS = """
from gateway_client import _replies

outcome_of = _replies.outcome_of
_replies.outcome_of = lambda status: outcome_of(200 if status == 302 else status)
"""
SKIPS_A_PART_AT_ONE_SINK = """
from connectors.runtime.fanout.branch import Branch

offer = Branch.offer

def offer_or_skip(self, delivery):
    if self.name == "audit" and delivery.piece.message.body.startswith(b"message 2.2.1 "):
        delivery.finish()
    else:
        offer(self, delivery)

Branch.offer = offer_or_skip
"""
SAVES_NO_PROGRESS = """
from connectors.runtime.fanout.ledger import Ledger

Ledger.write = lambda self, synced=False: True
"""


def step(fault, moment=Moment.REQUEST, status=0, **aim):
    return Step(fault, moment, messages=20, after=5, strength=0.1, status=status, **aim)


@pytest.fixture
def play(tmp_path_factory):
    def play(plan, bin_dir=BIN_DIR):
        try:
            return run(plan, tmp_path_factory.mktemp("chaos"), bin_dir)
        except (BrokerMissingError, ServerMissingError) as missing:
            pytest.skip(str(missing))

    return play


@pytest.fixture
def build(tmp_path):
    """build(source, patch) is a folder with that source's daemon, which runs `patch` first."""

    def build(source, patch):
        program = tmp_path / f"doorstep-{source}"
        start = f"from connectors.cli.daemons import {source}_app\n{source}_app()\n"
        program.write_text(f"#!{sys.executable}\n{patch}\n{start}")
        program.chmod(0o755)
        return tmp_path

    return build


def broken(result):
    return {violation.rule for violation in result.violations}


@pytest.mark.parametrize(
    "name",
    [
        "file-delete-1",
        "file-keep-8",
        pytest.param("rabbitmq-quorum-ids-8", marks=pytest.mark.broker),
    ],
)
def test_a_seeded_run_breaks_no_rule(play, name):
    result = play(make_plan(BY_NAME[name], seed=1, messages=500, faults=8))
    assert result.violations == []
    assert result.landed.total() >= 8
    assert result.messages >= 500


@pytest.mark.broker
def test_a_pair_fails_over_and_back_over_tls(play):
    steps = (step("broker killed", Moment.REPLY), step("broker killed"))
    result = play(Plan(BY_NAME["activemq-pair-1"], 1, steps))
    assert result.violations == []
    assert result.landed == {"broker killed": 2}


@pytest.mark.parametrize("name", ["sftp-move-8", "s3-delete-8"])
def test_the_faults_of_a_server_break_no_rule(play, name):
    faults = ["file replaced", *(fault for fault in FAULTS if fault.startswith("server"))]
    result = play(Plan(BY_NAME[name], 1, tuple(step(fault, Moment.REPLY) for fault in faults)))
    assert result.violations == []
    assert result.landed.keys() == set(faults)


@pytest.mark.parametrize(
    "name",
    [
        "file-delete-parts-sinks-1-8",
        "file-move-parts-buffer-sinks-8-1",
        pytest.param("rabbitmq-quorum-ids-parts-sinks-1-8", marks=pytest.mark.broker),
    ],
)
def test_two_sinks_and_parts_break_no_rule(play, name):
    steps = [
        step("daemon killed", Moment.REPLY, sink=1, beside=Beside.HELD),
        step("daemon terminated", Moment.REPLY, beside=Beside.DOWN, lag=0.2),
        step("door connections cut", sink=1, beside=Beside.REPLIES_LOST),
        *[step("killed behind a buffer", sink=1)] * bool(BY_NAME[name].buffer),
    ]
    result = play(Plan(BY_NAME[name], 1, tuple(steps)))
    assert result.violations == []
    assert result.landed.total() == len(steps)
    assert result.requests > result.deliveries > 2 * 350  # the large parent's parts alone


def test_a_missing_server_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(OpenSSH, "is_installed", lambda: False)
    with pytest.raises(ServerMissingError, match="openssh-server"):
        run(Plan(BY_NAME["sftp-move-8"], 1, ()), tmp_path)


def test_a_parked_file_and_a_refused_credential_break_no_rule(play):
    steps = (step("refused until parked"), step("status", status=401), step("status", status=302))
    result = play(Plan(BY_NAME["file-move-parks-1"], 1, steps))
    assert result.violations == []
    assert result.landed.total() == 3


@pytest.mark.broker
def test_a_build_that_acks_early_is_caught(play, build):
    acks_early = build("stomp", SETTLES_ON_PICKUP.format(source="stomp", connector="StompConnector"))
    result = play(Plan(BY_NAME["activemq-pair-1"], 1, (step("door killed"),)), acks_early)
    assert "settled early" in broken(result)


def test_a_build_that_deletes_early_is_caught(play, build):
    deletes_early = build("file", SETTLES_ON_PICKUP.format(source="file", connector="FileConnector"))
    result = play(Plan(BY_NAME["file-delete-1"], 1, (step("door killed"),)), deletes_early)
    assert "settled early" in broken(result)


@pytest.mark.parametrize("name", ["sftp-move-8", "s3-delete-8"])
def test_a_build_that_removes_early_from_a_server_is_caught(play, build, name):
    server = BY_NAME[name].server
    patch = SETTLES_ON_PICKUP.format(source=server, connector=f"{server.capitalize()}Connector")
    result = play(Plan(BY_NAME[name], 1, (step("door killed"),)), build("file", patch))
    assert "settled early" in broken(result)


def test_a_build_that_skips_a_part_at_one_sink_is_caught(play, build):
    plan = Plan(BY_NAME["file-delete-parts-sinks-1-8"], 1, (Step("reply lost", Moment.REPLY, 4, 1, 0),))
    result = play(plan, build("file", SKIPS_A_PART_AT_ONE_SINK))
    assert [violation.rule for violation in result.violations] == ["lost", "settled early"]
    assert result.violations[0].detail.startswith("at audit, 'message 2.2.1 ")


def test_a_build_that_saves_no_progress_is_caught(play, build):
    plan = Plan(BY_NAME["file-delete-parts-sinks-1-8"], 1, (Step("daemon killed", Moment.REPLY, 7, 1, 0),))
    assert broken(play(plan, build("file", SAVES_NO_PROGRESS))) == {"repeats"}


def test_a_build_that_takes_a_302_for_success_is_caught(play, build):
    credulous = build("file", TAKES_A_302_FOR_SUCCESS)
    result = play(Plan(BY_NAME["file-delete-1"], 1, (step("status", status=302),)), credulous)
    assert [violation.rule for violation in result.violations] == ["lost", "settled early"]
