"""The benchmarks run, and their checks can fail. No figure is judged here."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.soak import Sample, compare
from benchmarks.tally import BenchmarkError, Checker, body


def test_a_small_drain_prints_its_row():
    options = ["--count", "50", "--runs", "1", "--cases", "files-delete", "--in-flight", "1"]
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks.drain", *options],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=120,
    )

    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[2].split()[:2] == ["files-delete", "1"]


@pytest.mark.parametrize(
    ("received", "fault"),
    [
        ([body(0)], "1 missing"),
        ([body(0), body(1)[:-1]], "1 altered"),
        ([body(0), body(1), body(1)], "1 repeated"),
        ([body(1), body(0)], "2 out of order"),
        ([body(0), body(1)], "journal got no event"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_delivery_fails_the_run(received, fault):
    checker = Checker(2)
    for each in received:
        checker.take(each)

    with pytest.raises(BenchmarkError, match=fault):
        checker.tally.verify(2, ordered=True)


@pytest.mark.parametrize("measure", ["memory", "descriptors", "threads", "history", "other_state"])
def test_the_soak_notices_each_kind_of_growth(measure):
    early = Sample(memory=60, descriptors=50, threads=4, history=12, other_state=1)

    assert compare(early, early) == []
    assert len(compare(early, replace(early, **{measure: getattr(early, measure) + 6}))) == 1
