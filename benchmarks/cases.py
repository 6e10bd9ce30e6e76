"""The cases, and the target that each is held to."""

import operator
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import folders, history, large_parent, layers, parts, replicas, sinks
from benchmarks.auto import CAPACITIES, shares_of_the_best
from benchmarks.bare_consumer import bare_rate
from benchmarks.bench import Bench, Race
from benchmarks.fleet import measure_fleet
from benchmarks.idle import NEW_FILES, REWRITES, measure_idle
from benchmarks.pace import Pace
from benchmarks.peers import NODE_RED, PROBE, RCLONE, probe_for
from benchmarks.results import Verdict
from benchmarks.senders import DOORSTEP, doorstep
from benchmarks.tally import BODY_SIZE
from benchmarks.trial import TMPFS, feeds
from benchmarks.usage import MB, MIB
from benchmarks.work import Work, measure
from connectors.runtime.custody import BYTES_IN_FLIGHT
from rig.waiting import TIMEOUT

_FILES = Work("Files on disk, 32 in flight", "files-delete", peers=(RCLONE, NODE_RED, PROBE))
_FILES_1 = replace(_FILES, title="Files on disk, 1 in flight", in_flight=1, peers=(RCLONE, PROBE))
_TMPFS = Work("Files on tmpfs, 32 in flight", TMPFS, count=20_000, peers=(RCLONE, PROBE))
_TMPFS_1 = replace(_TMPFS, title="Files on tmpfs, 1 in flight", count=10_000, in_flight=1)
_TLS = replace(_TMPFS, title="Files on tmpfs over TLS, 32 in flight", count=10_000, tls=True)
_KEEP_1 = Work("Kept files, 1 in flight", "files-keep", in_flight=1)
_STOMP = Work("STOMP, 32 in flight", "rabbitmq", peers=(NODE_RED,))
_STOMP_1 = Work("STOMP, 1 in flight", "rabbitmq", in_flight=1)
# Where the door sets the pace, or the run is long, one run is enough.
_SLOW_FILES = Work(
    "Files, a 50 ms door",
    "files-delete",
    count=3_200,
    pace=Pace(delay=0.05),
    peers=(RCLONE, NODE_RED),
    runs=1,
)
_SLOW_STOMP = replace(_SLOW_FILES, title="STOMP, a 50 ms door", source="rabbitmq", peers=(NODE_RED,))
_ALLOWED = 200
_THROTTLED = Work(
    "200 a second, in bursts of 20", "files-delete", count=10_000, pace=Pace(per_second=_ALLOWED), runs=1
)
_THROTTLED_DEEP = replace(
    _THROTTLED, title="200 a second, in bursts of 200", pace=Pace(per_second=_ALLOWED, burst=_ALLOWED)
)
_LARGE = Work("Files of 10 MiB", "files-delete", count=100, size=10 * MIB, peers=(RCLONE,))
_BACKLOG = Work("A long backlog of files", "files-delete", count=1_000_000, runs=1)
_IDLE = Work("Idle, with kept files", "files-keep", count=100_000)
_START = Work("Start to first delivery", "files-delete", in_flight=1, count=100, min_age=0, runs=7)
_AUTO = Work('in_flight = "auto"', "files-delete", count=8_000, runs=1)
_SFTP = Work("SFTP", "sftp", count=5_000, peers=(RCLONE,))
_S3 = replace(_SFTP, title="S3", source="s3", count=3_000)
_SFTP_FAR = replace(_SFTP, title="SFTP, 20 ms away", source="sftp-far", count=3_000)
_S3_FAR = replace(_S3, title="S3, 20 ms away", source="s3-far")
_SLOW_MOUNT = Work("A mount with 2 ms a call", "files-delete", count=32_000, runs=1)
_TRICKLE = Work("A file every 2 s", "files-keep", count=200_000)
_LISTING = Work("A long listing", "files-delete", count=200_000)
_SPLITTING = Work(
    f"Splitting into batches of {parts.BATCH}", "files-keep", count=150_000, runs=7, unit="records"
)
_LARGE_PARENT = Work("A large file, killed half-way", "files-delete", count=2_000, size=MB, unit="MB")
_TWO_SINKS = Work("Two sinks against one, CPU", "files-delete", runs=5)
_REPLICAS = Work("Four replicas, a 50 ms door", "files-delete", 16, 8_000, pace=Pace(delay=0.05), runs=1)
_IMPORTS = "import httpx, typer, pydantic_settings, structlog"

_RELATIONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}
_TIMES, _SHARE, _MEGABYTES, _SECONDS = "{:.2f}x", "{:.1%}", "{:.1f} MB", "{:.2f} s"


def judge(what: str, figure: float | None, relation: str, limit: float, form: str) -> Verdict:
    target = f"{relation} {form.format(limit)}"
    if figure is None:
        return Verdict(what, "not run", target)
    return Verdict(what, form.format(figure), target, _RELATIONS[relation](figure, limit))


def _ratio(race: Race, peer: str, of: str) -> float | None:
    return race[DOORSTEP].median(of) / race[peer].median(of) if peer in race else None


def _against(race: Race, times: dict[str, float]) -> list[Verdict]:
    return [
        judge(f"Rate against {peer}", _ratio(race, peer, "rate"), "≥", times[peer], _TIMES) for peer in times
    ]


def _drain(times: dict[str, float], bench: Bench, work: Work) -> list[Verdict]:
    race = bench.race(work)
    return _against(race, times) or [Verdict("Messages a second", f"{race[DOORSTEP].median('rate'):,.0f}")]


def _stomp(bench: Bench, work: Work) -> list[Verdict]:
    race = bench.race(work)
    with feeds(work.source) as make_feed:
        bare = median(bare_rate(make_feed(Path()), work.count, work.in_flight) for _ in range(work.runs))
    what = f"Against a bare consumer's {bare:,.0f} a second"
    return [
        *_against(race, {NODE_RED: 4}),
        Verdict(what, _TIMES.format(race[DOORSTEP].median("rate") / bare)),
    ]


def _layers(_: Bench, work: Work) -> list[Verdict]:
    with feeds(work.source) as make_feed:
        costs = layers.costs(work, make_feed)
        probe = median(measure(work, make_feed, probe_for).cpu_per_message for _ in range(work.runs))
    rows = {**costs, "All of them": sum(costs.values()), "The probe, with its start": probe}
    return [Verdict(what, f"{seconds * 1e6:,.0f} µs") for what, seconds in rows.items()]


def _slow_door(bench: Bench, work: Work) -> list[Verdict]:
    limit = work.in_flight / work.pace.delay
    rate = bench.race(work)[DOORSTEP].median("rate")
    return [judge(f"Share of the limit of {limit:.0f} a second", rate / limit, "≥", 0.96, _SHARE)]


def _throttled(bench: Bench, work: Work) -> list[Verdict]:
    ours = bench.race(work)[DOORSTEP]
    return [
        judge("Share of the door's rate", ours.median("rate") / _ALLOWED, "≥", 0.85, _SHARE),
        judge("Requests throttled", ours.median("throttled_share"), "<", 0.1, _SHARE),
    ]


def _auto(_: Bench, work: Work) -> list[Verdict]:
    return [
        judge(f"Of the best fixed: {capacity} at once, the rest {fate}", share, "≥", 0.85, _SHARE)
        for fate, turns_away in (("wait", False), ("get 503", True))
        for capacity, share in zip(CAPACITIES, shares_of_the_best(work, turns_away=turns_away), strict=True)
    ]


def _large(bench: Bench, work: Work) -> list[Verdict]:
    race = bench.race(work)
    small = bench.race(replace(work, title="As many files of 1 KiB", size=BODY_SIZE, peers=(), runs=1))
    growth = max(run.peak_memory for run in race[DOORSTEP].runs) - small[DOORSTEP].median("peak_memory")
    bound = 2 * (BYTES_IN_FLIGHT + work.size)  # As the manual has it: one body more, and two copies of each.
    return [
        *(
            Verdict(f"MB a second, {name}", f"{race[name].median('rate') * work.size / MB:,.0f}")
            for name in race
        ),
        *_against(race, {RCLONE: 1}),
        judge("Highest peak memory above that for 1 KiB", growth / MB, "≤", bound / MB, _MEGABYTES),
    ]


def _backlog(bench: Bench, work: Work) -> list[Verdict]:
    short = bench.race(replace(work, title="A tenth of that backlog", count=work.count // 10))[DOORSTEP]
    long = bench.race(work)[DOORSTEP]
    draining = short.median("rate") / long.median("rate")
    overall = (long.median("seconds_to_last") / long.count) / (short.median("seconds_to_last") / short.count)
    per_file = (long.median("peak_memory") - short.median("peak_memory")) / (long.count - short.count)
    return [
        judge(f"Time per file, {long.count:,} against {short.count:,}", draining, "≤", 1.3, _TIMES),
        judge("The same, counted from the launch", overall, "≤", 1.3, _TIMES),
        judge("Memory per waiting file", per_file, "≤", 250, "{:,.0f} bytes"),
    ]


def _idle(bench: Bench, work: Work) -> list[Verdict]:
    seconds = bench.options.idle_seconds
    idle = measure_idle(work, seconds, bench.profile(1))
    return [
        judge(f"Share of a core over {seconds} s, {work.count:,} files", idle.core_share, "<", 0.1, _SHARE),
        judge(f"A new file, worst of {NEW_FILES}", idle.new_file_seconds, "≤", 3, _SECONDS),
        judge(f"One rewritten in place, worst of {REWRITES}", idle.rewrite_seconds, "≤", 30, _SECONDS),
        Verdict("Peak memory", _MEGABYTES.format(idle.peak_memory / MB)),
    ]


def _served(bench: Bench, work: Work) -> list[Verdict]:
    race = bench.race(work)
    peak = race[DOORSTEP].median("peak_memory") / MB
    return [*_against(race, {RCLONE: 1}), judge("Peak memory", peak, "<", 120, _MEGABYTES)]


def _slow_mount(_: Bench, work: Work) -> list[Verdict]:
    with feeds(work.source) as make_feed:
        rate = measure(replace(work, count=work.count // 4), make_feed, folders.on_slow_mount).rate
    kept = replace(work, count=work.count * 5 // 8)
    delays = folders.trickle(kept, folders.on_slow_mount)[1]
    return [
        judge("Files a second", rate, "≥", 500, "{:,.0f}"),
        judge(f"A new file among {kept.count:,}, worst of {len(delays)}", max(delays), "≤", 5, _SECONDS),
        Verdict(f"`--once` on {work.count:,} files", _SECONDS.format(folders.seconds_for_once(work))),
    ]


def _trickle(_: Bench, work: Work) -> list[Verdict]:
    share, delays = folders.trickle(work, doorstep)
    return [
        judge(f"Share of a core, among {work.count:,} kept", share, "<", 0.1, _SHARE),
        Verdict("A file's delay", _with_range(delays)),
    ]


def _listing(_: Bench, work: Work) -> list[Verdict]:
    verdicts, counts = [], (work.count, work.count // 10)
    for name, source in {"Local": work.source, "SFTP": "sftp"}.items():
        with feeds(source) as make_feed, tempfile.TemporaryDirectory() as scratch:
            long, short = (folders.seconds_to_list(make_feed(Path(scratch, str(n))), n) for n in counts)
        what = f"{name}: {counts[0]:,} ({long:.1f} s) against {counts[1]:,}"
        verdicts.append(judge(what, long / short, "≤", 12, _TIMES))
    return verdicts


def _memory(bench: Bench, _: Work) -> list[Verdict]:
    verdicts = []
    for source, work in {"Files": _FILES, "STOMP": _STOMP}.items():
        race = bench.race(bench.sized(work))
        verdicts.append(judge(source, race[DOORSTEP].median("peak_memory") / MB, "≤", 65, _MEGABYTES))
        for peer in (peer for peer in work.peers if peer != PROBE):
            verdicts.append(
                judge(f"{source}, against {peer}", _ratio(race, peer, "peak_memory"), "<", 1, _TIMES)
            )
    return verdicts


def _start(bench: Bench, work: Work) -> list[Verdict]:
    starts, imports = [], []
    with feeds(work.source) as make_feed:
        for _ in range(work.runs):
            starts.append(measure(work, make_feed, doorstep).seconds_to_first)
            began = time.monotonic()
            # With pipes the wait ends at the exit. Without, it would poll.
            subprocess.run([sys.executable, "-c", _IMPORTS], capture_output=True, check=True, timeout=TIMEOUT)
            imports.append(time.monotonic() - began)
    return [
        Verdict(f"Launch to first request, median of {work.runs}", _with_range(starts)),
        Verdict("Importing four libraries", _with_range(imports)),
        judge("The first against the second", median(starts) / median(imports), "≤", 3, _TIMES),
    ]


def _splitting(_: Bench, work: Work) -> list[Verdict]:
    speeds, memories = [], []
    for name in parts.SAMPLES:
        found = parts.measure(name, work.count, work.runs)
        what = f"{name}: {found.bytes_a_second / MB:,.0f} MB/s, to a bare loop"
        speeds.append(judge(what, found.against_bare, "≥", 0.5, _TIMES))
        what = f"{name}: memory for {found.large_size / MB:,.0f} MB"
        memories.append(judge(what, found.memory / MB, "≤", 25, _MEGABYTES))
    return speeds + memories


def _large_parent(_: Bench, work: Work) -> list[Verdict]:
    verdicts = []
    for name in large_parent.SAMPLES:
        found = large_parent.measure(name, work.count * work.size, work.in_flight)
        what = f"{name}: peak memory for {found.size / MB:,.0f} MB"
        verdicts += [
            judge(what, found.peak_memory / MB, "<", 120, _MEGABYTES),
            Verdict(f"{name}: repeats among {found.parts:,} parts", str(found.repeats)),
            Verdict(f"{name}: from the restart to new parts", _SECONDS.format(found.seconds_to_resume)),
            Verdict(f"{name}: CPU time of both runs", _SECONDS.format(found.cpu_seconds)),
        ]
    return verdicts


def _two_sinks(_: Bench, work: Work) -> list[Verdict]:
    verdicts = []
    for name, source in {"Files": work.source, "STOMP": _STOMP.source}.items():
        with feeds(source) as make_feed:
            for in_flight in (1, 32):
                costs = sinks.costs(replace(work, in_flight=in_flight), make_feed)
                one, two, buffered = costs[sinks.ONE], costs[sinks.TWO], costs[sinks.BUFFERED]
                figures = f"{two.seconds * 1e6:,.0f} µs against {one.seconds * 1e6:,.0f}"
                what = f"{name}, {in_flight} in flight: {figures}"
                verdicts.append(judge(what, two.against_one, "≤", 1.8, _TIMES))
                what = f"The same with a buffer: {buffered.seconds * 1e6:,.0f} µs"
                verdicts.append(Verdict(what, _TIMES.format(buffered.against_one)))
    return verdicts


def _replicas(_: Bench, work: Work) -> list[Verdict]:
    verdicts = []
    for name, source in {
        "Deleted files": work.source,
        "Kept files": "files-keep",
        "STOMP": "rabbitmq",
    }.items():
        with feeds(source) as make_feed:
            one, four = (replicas.measure(work, make_feed, count) for count in (1, 4))
        what = f"{name}: {four.rate:,.0f} a second against {one.rate:,.0f}"
        cost = f"{four.statements:.2f}; {four.database_cpu * 1e6:,.0f} µs"
        verdicts.append(judge(what, four.rate / one.rate, "≥", 3.5, _TIMES))
        verdicts.append(Verdict(f"{name}: statements and PostgreSQL's CPU for each", cost))
    return verdicts


def _fleet(bench: Bench, work: Work) -> list[Verdict]:
    seconds = bench.options.idle_seconds
    alone, listening = (
        measure_fleet(work.count, seconds),
        measure_fleet(work.count, 1, "--listen", "127.0.0.1:0"),
    )
    return [
        judge("Until all have started", alone.start_seconds, "≤", 5, _SECONDS),
        judge("Memory of all (PSS)", alone.memory / MB, "≤", 600, _MEGABYTES),
        Verdict("The same with --listen", _MEGABYTES.format(listening.memory / MB)),
        judge(f"Share of a core over {seconds} s", alone.core_share, "<", 0.05, _SHARE),
    ]


def _history(_: Bench, work: Work) -> list[Verdict]:
    with tempfile.TemporaryDirectory() as scratch:
        daemon = history.connector_in(Path(scratch))
        size = history.build(daemon.state_dir, work.count)
        verdicts = [judge(f"On disk, for {work.count:,} messages", size / MIB, "≤", 1024, "{:,.0f} MiB")]
        for what, (wanted, expected) in history.look_ups(work.count).items():
            took = history.time_look_up(daemon, wanted, expected, work.runs)
            verdicts.append(
                judge(f"{what}: {took.cpu_seconds:.2f} s of CPU", median(took.seconds), "<", 1, _SECONDS)
            )
    return verdicts


def _with_range(seconds: list[float]) -> str:
    return f"{median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"


@dataclass(frozen=True)
class Case:
    work: Work
    run: Callable[[Bench, Work], list[Verdict]]
    checked: str = "Everything arrived once, byte for byte."


CASES = {
    "files-32": Case(_FILES, partial(_drain, {RCLONE: 1.5, NODE_RED: 5})),
    "files-1": Case(_FILES_1, partial(_drain, {RCLONE: 1.5})),
    "tmpfs-32": Case(_TMPFS, partial(_drain, {RCLONE: 1.5, PROBE: 0.65})),
    "tmpfs-1": Case(_TMPFS_1, partial(_drain, {RCLONE: 1.5})),
    "tls-32": Case(_TLS, partial(_drain, {RCLONE: 1.5})),
    "layers": Case(Work("CPU for a file, by layer", TMPFS, count=20_000), _layers),
    "keep-1": Case(_KEEP_1, partial(_drain, {})),
    "stomp-32": Case(_STOMP, _stomp),
    "stomp-1": Case(_STOMP_1, partial(_drain, {})),
    "memory": Case(replace(_FILES, title="Peak memory, 32 in flight"), _memory),
    "slow-files": Case(_SLOW_FILES, _slow_door),
    "slow-stomp": Case(_SLOW_STOMP, _slow_door),
    "throttled": Case(_THROTTLED, _throttled),
    "throttled-deep": Case(_THROTTLED_DEEP, _throttled),
    "auto": Case(_AUTO, _auto),
    "large": Case(_LARGE, _large),
    "start": Case(_START, _start),
    "idle": Case(_IDLE, _idle),
    "backlog": Case(_BACKLOG, _backlog),
    "trickle": Case(_TRICKLE, _trickle),
    "slow-mount": Case(_SLOW_MOUNT, _slow_mount),
    "listing": Case(_LISTING, _listing),
    "fleet": Case(Work("Forty idle connectors under one command", "files-keep", count=40), _fleet),
    "history": Case(
        Work("A look-up in a long history", "files-delete", count=5_000_000, runs=5),
        _history,
        "Each look-up showed what it should.",
    ),
    "splitting": Case(_SPLITTING, _splitting, "The parts' record counts add up."),
    "large-parent": Case(
        _LARGE_PARENT, _large_parent, "The joined parts have the hash of the file's records."
    ),
    "replicas": Case(_REPLICAS, _replicas),
    "two-sinks": Case(_TWO_SINKS, _two_sinks),
    **{work.source: Case(work, _served) for work in (_SFTP, _SFTP_FAR, _S3, _S3_FAR)},
}
