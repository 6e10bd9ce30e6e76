"""The benchmarks run, and their checks can fail. No figure is judged here."""

import hashlib
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import httpx
import pytest

from benchmarks import headline, large_parent, layers, sinks
from benchmarks.cases import CASES, judge
from benchmarks.door import CountingDoor
from benchmarks.feeds import Files
from benchmarks.joiner import Joiner
from benchmarks.pace import SMALL_BURST, Allowance, Pace
from benchmarks.peers import probe_for
from benchmarks.render import render
from benchmarks.results import Result, Run, Series, Verdict
from benchmarks.senders import doorstep
from benchmarks.soak import HISTORY_BOUND, Sample, compare
from benchmarks.tally import BenchmarkError, Checker, body
from benchmarks.trial import TMPFS, feeds
from benchmarks.work import Work, measure

ROOT = Path(__file__).parents[2]


def run(module, *options):
    argv = [sys.executable, "-m", module, *options]
    return subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, timeout=120)


@pytest.mark.slow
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
def test_look_ups_in_a_history_are_measured(tmp_path):
    result = run(
        "benchmarks", "--only", "history", "--count", "50000", "--runs", "1", "--results", tmp_path / "r.json"
    )

    assert result.returncode == 0, result.stderr
    assert "A glob that matches all" in result.stdout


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
    assert ["Files on disk, 1 in flight", "Rate against rclone", "not run", "≥ 1.50x", "not judged"] in rows
    assert ["Files, a 50 ms door", "20", "Doorstep", "1"] in [row[:4] for row in rows]
    assert "Run with 20 messages in place of 10,000" in page.read_text()
    words = list(ElementTree.parse(tmp_path / "benchmark.svg").getroot().itertext())
    assert "Doorstep" in words
    assert "rclone" not in words


def test_a_render_keeps_the_rows_of_cases_that_were_not_run(tmp_path):
    def rows():
        lines = [
            line for line in page.read_text().splitlines() if line.startswith("| ") and "| --" not in line
        ]
        return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]

    page = Path(shutil.copy(ROOT / "docs/performance.md", tmp_path))
    before, title = rows(), CASES["stomp-1"].work.title
    new = Result(title, "9 cores", {}, [], [Verdict("Messages a second", "7")], [])

    render({"stomp-1": new}, tmp_path)

    changed = [row for row, old in zip(rows(), before, strict=True) if row != old]
    assert changed == [[title, "Messages a second", "7", "", ""]]
    assert "- `stomp-1`: 9 cores\n" in page.read_text()
    assert "not stated" not in page.read_text()


def test_the_readmes_headline_is_rendered_only_from_a_whole_set_of_results(tmp_path):
    def result(name, **rates):
        series = [
            Series(name, 10, sender, [Run(rate, 0, 0, 0, 61_000_000, 0)]) for sender, rate in rates.items()
        ]
        return Result(CASES[name].work.title, "9 cores", {}, series, [], [])

    (docs := tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs/performance.md", docs)
    readme = Path(shutil.copy(ROOT / "README.md", tmp_path))
    rates = {"Doorstep": 3010, "rclone": 1000, "Node-RED": 500, "the probe": 6020}
    results = {name: result(name, **rates) for name in headline.CASES}

    render(results | {"tls-32": result("tls-32", Doorstep=1)}, docs)
    assert readme.read_text() == (ROOT / "README.md").read_text()
    render(results | {"tls-32": result("tls-32", Doorstep=900, rclone=1000)}, docs)

    words = " ".join(readme.read_text().split())
    assert "3,000 files a second from disk in 61 MB" in words
    assert "0.9 to 3.0 times rclone's rate, and with a queue 6.0 times" in words
    assert "reaches 50% of" in words
    assert words.endswith((ROOT / "README.md").read_text().split()[-1])


@pytest.mark.slow
def test_a_large_parent_is_joined_again_after_a_kill():
    found = large_parent.measure("CSV, gzipped", 20_000_000, in_flight=2)

    assert found.size >= 20_000_000
    assert found.peak_memory > 0


@pytest.mark.parametrize(
    ("received", "fault"),
    [
        ([("f#1", b"h:a")], "not the file's records"),
        ([("f#1", b"h:b"), ("f#3", b"h:a")], "not the file's records"),
        ([("f#1", b"h:a"), ("g#3", b"h:b")], "follow no other"),
        ([("f#1", b"h:a"), ("f#3", b"x:b")], "lacks the header"),
        ([("f#1", b"h:a"), ("f#3", b"h:b"), ("f#1", b"h:c")], "other bytes"),
        ([("f#3", b"h:b"), ("f#1", b"h:a")] * 2, "2 parts came again"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faulty_parts_fail_the_run(received, fault):
    joiner = Joiner("f#", b"h:", batch=2)
    for identity, part in received:
        joiner.add(identity, part)

    with pytest.raises(BenchmarkError, match=fault):
        joiner.verify(hashlib.sha256(b"ab").hexdigest(), most_repeats=1)


@pytest.mark.slow
def test_two_sinks_are_measured():
    work = Work("two", "files-delete", count=300)

    assert sinks.cpu_per_message(work, lambda folder: Files(folder / "inbox", "delete"), sinks.BUFFERED) > 0


@pytest.mark.slow
def test_each_layer_is_measured():
    with feeds(TMPFS) as make_feed:
        costs = layers.costs(Work("layers", TMPFS, count=100, runs=1), make_feed)

    assert list(costs) == layers.LAYERS
    assert sum(costs.values()) > 0


def test_the_clock_runs_until_the_source_is_empty():
    class Lingering(Files):
        def emptied_at(self):
            return (emptied_at := super().emptied_at()) and emptied_at + 1000

    work = Work("late", "files-delete", count=5, min_age=0)

    assert measure(work, lambda folder: Lingering(folder / "inbox", "delete"), doorstep).rate < 5 / 999


def test_a_folder_was_emptied_when_its_last_file_went(tmp_path):
    feed = Files(tmp_path / "inbox", "delete")
    feed.produce(range(1))
    assert feed.emptied_at() is None

    next((tmp_path / "inbox").iterdir()).unlink()
    os.utime(tmp_path / "inbox", (0, time.time() - 1000))

    assert time.monotonic() - feed.emptied_at() == pytest.approx(1000, abs=100)


@pytest.mark.parametrize("sender", [doorstep, probe_for], ids=["doorstep", "probe"])
def test_a_folder_on_tmpfs_is_drained_over_tls(sender):
    with feeds(TMPFS) as make_feed:
        assert measure(Work("tls", TMPFS, count=50, tls=True, min_age=0), make_feed, sender).rate > 0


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
    early = Sample(memory=60, descriptors=50, threads=4, history=HISTORY_BOUND - 5, other_state=1)

    assert compare(early, early) == []
    assert len(compare(early, replace(early, **{measure: getattr(early, measure) + 6}))) == 1
