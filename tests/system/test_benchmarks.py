"""The benchmarks run, and their checks can fail. No figure is judged here."""

import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import httpx
import pytest

from benchmarks.cases import judge
from benchmarks.door import CountingDoor
from benchmarks.feeds import Files
from benchmarks.pace import SMALL_BURST, Allowance, Pace
from benchmarks.senders import doorstep
from benchmarks.soak import Sample, compare
from benchmarks.tally import BenchmarkError, Checker, body
from benchmarks.work import Work, measure

ROOT = Path(__file__).parents[2]


def run(module, *options):
    argv = [sys.executable, "-m", module, *options]
    return subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, timeout=120)


def test_a_small_drain_prints_its_row():
    result = run(
        "benchmarks.drain", "--count", "50", "--runs", "1", "--cases", "files-delete", "--in-flight", "1"
    )

    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[2].split()[:2] == ["files-delete", "1"]


@pytest.mark.slow
def test_the_overview_is_measured():
    result = run("benchmarks.console", "--connectors", "2", "--requests", "2")

    assert result.returncode == 0, result.stderr
    assert "2 running connectors, 1 held" in result.stdout


@pytest.mark.slow
def test_separate_runs_are_combined_in_the_manual(tmp_path):
    bench = partial(run, "benchmarks", "--results", tmp_path / "results.json")
    page = Path(shutil.copy(ROOT / "docs/performance.md", tmp_path))
    for case in ("files-1", "slow-files"):
        result = bench("--only", case, "--count", "20", "--runs", "1", "--no-peers")
        assert result.returncode == 0, result.stderr

    result = bench("--render", tmp_path)

    assert result.returncode == 0, result.stderr
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in page.read_text().splitlines()]
    assert ["Files, 1 in flight", "Rate against rclone", "not run", "≥ 1.20x", "not judged"] in rows
    assert ["Files, a 50 ms door", "20", "Doorstep", "1"] in [row[:4] for row in rows]
    assert "Run with 20 messages in place of 10,000" in page.read_text()
    words = list(ElementTree.parse(tmp_path / "benchmark.svg").getroot().itertext())
    assert "Doorstep" in words
    assert "rclone" not in words


def test_a_run_fails_when_the_door_gets_other_bytes_than_were_produced():
    class Damaged(Files):
        def produce(self, numbers, size):
            super().produce(numbers, size)
            min(Path(self.source["path"]).iterdir()).write_bytes(body(0)[:-1] + b"?")

    work = Work("damaged", "files-delete", count=5, min_age=0)

    with pytest.raises(BenchmarkError, match="of 5 messages: 1 missing, 1 altered"):
        measure(work, lambda folder: Damaged(folder / "inbox", "delete"), doorstep)


@pytest.mark.parametrize(
    ("received", "fault"),
    [
        ([body(0)], "1 missing"),
        ([body(0), body(1)[:-1]], "1 altered"),
        ([body(0), body(1, 1025)], "1 altered"),
        ([body(0), body(1)[:500] + body(0)[500:]], "1 altered"),
        ([body(0), body(1), body(1)], "1 repeated"),
        ([body(1), body(0)], "2 out of order"),
        ([body(0), body(1)], "journal got no event"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_delivery_fails_the_run(received, fault):
    checker = Checker(2)
    for each in received:
        upload = checker.begin()
        for start in range(0, len(each), 7):
            upload.add(each[start : start + 7])
        checker.accept(upload)

    with pytest.raises(BenchmarkError, match=fault):
        checker.tally.verify(2, ordered=True)


def test_a_throttled_request_is_told_to_wait_and_has_not_arrived(tmp_path):
    count = SMALL_BURST + 1
    with (
        CountingDoor(tmp_path, count, 1024, Pace(per_second=0)) as door,
        httpx.Client(trust_env=False) as client,
    ):
        *_, last = [client.post(door.url, content=body(number)) for number in range(count)]
        tally = door.tally()

    assert (last.status_code, last.headers["Retry-After"]) == (429, "1")
    assert (tally.arrived, tally.throttled) == (SMALL_BURST, 1)


def test_the_allowance_refills_at_its_rate_up_to_its_burst():
    allowance = Allowance(Pace(per_second=200, burst=100))

    allowed = [sum(allowance.spend(now) for _ in range(1000)) for now in (5, 5.25, 60)]

    assert allowed == [SMALL_BURST, 50, 100]


@pytest.mark.parametrize(("figure", "met"), [(1.5, True), (1.499, False), (None, None)])
def test_a_target_is_judged_before_rounding(figure, met):
    assert judge("Rate", figure, "≥", 1.5, "{:.2f}").met is met


@pytest.mark.parametrize("measure", ["memory", "descriptors", "threads", "history", "other_state"])
def test_the_soak_notices_each_kind_of_growth(measure):
    early = Sample(memory=60, descriptors=50, threads=4, history=12, other_state=1)

    assert compare(early, early) == []
    assert len(compare(early, replace(early, **{measure: getattr(early, measure) + 6}))) == 1
