"""The checker of replicas can fail, and the real build passes a short run."""

import subprocess
import sys
import time

import pytest

from rig.chaos.replicas.checker import Round, check
from rig.chaos.replicas.run import run
from rig.chaos.replicas.scenarios import CALM, FAULTS, Scenario
from rig.skewed_clock import SkewedClock

IN_ORDER = Scenario("file", "delete", 1, weight=1)
TAKES_EVERY_KEY = """
from connectors.contract import Share
Share.has = lambda self, key: True
from connectors.cli.daemons import file_app
file_app()
"""


@pytest.mark.parametrize(
    ("fault", "posts", "takeover", "rules"),
    [
        ("kill", "a b b c", 10.9, []),
        ("kill", "a b", None, ["lost"]),
        ("kill", "a b c d", None, ["altered"]),
        ("kill", "a b c b c", None, ["repeats"]),
        ("skewed clock", "a b b c", None, ["repeats"]),
        ("kill", "a b B c", None, ["identity"]),
        ("kill", "a c b", None, ["order"]),
        ("freeze", "a b c", 11.1, ["takeover"]),
        ("stop and start", "a b c", 2.1, ["takeover"]),
    ],
)
def test_each_rule_can_be_broken(fault, posts, takeover, rules):
    requests = [(each.lower().encode(), each) for each in posts.split()]
    round = Round(fault, dict.fromkeys([b"a", b"b", b"c"], "all"), requests, takeover)
    assert [violation.rule for violation in check(round, IN_ORDER)] == rules


def test_a_skewed_clock_is_seen(tmp_path):
    (clock := SkewedClock(tmp_path)).set(-86400)
    seen = subprocess.check_output([sys.executable, "-c", "import time; print(time.time())"], env=clock.env)
    assert 86000 < time.time() - float(seen) < 87000


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_fault_breaks_no_rule(tmp_path_factory):
    scenario = Scenario("file", "move", 8, weight=1, keyed=True)
    result = run(scenario, [*CALM, *FAULTS], 4000, tmp_path_factory.mktemp("chaos"), judges_time=False)
    assert (result.violations, len(result.rounds)) == ([], 8)


@pytest.mark.slow
def test_a_build_that_ignores_its_claims_is_caught(tmp_path):
    (program := tmp_path / "doorstep-file").write_text(f"#!{sys.executable}{TAKES_EVERY_KEY}")
    program.chmod(0o755)
    result = run(Scenario("file", "keep", 8, weight=1), ["none"], 300, tmp_path / "run", bin_dir=tmp_path)
    assert {violation.rule for violation in result.violations} == {"repeats"}
