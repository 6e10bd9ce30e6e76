"""Running the contenders by turns."""

import os
import platform
import subprocess
import sys
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from importlib.metadata import version
from pathlib import Path

from benchmarks.peers import INSTALLERS
from benchmarks.results import Result, Series, Verdict
from benchmarks.senders import DOORSTEP, ROOT, Contender, doorstep
from benchmarks.tally import BODY_SIZE, BenchmarkError
from benchmarks.trial import feeds
from benchmarks.work import Work, measure

Race = dict[str, Series]
"""By contender. A peer that could not run is absent."""

# The rig's waits and launches fail with the latter two.
FAILURES = (BenchmarkError, OSError, subprocess.SubprocessError)


@dataclass(frozen=True)
class Options:
    count: int | None
    runs: int | None
    peers: bool
    idle_seconds: int
    profile: Path | None


@dataclass
class Bench:
    """Serves one case, and gathers its result."""

    name: str
    options: Options
    earlier: dict[Work, Race]
    """What the cases before it have run, and need not be run again."""
    _series: list[Series] = field(default_factory=list)
    _versions: dict[str, str] = field(default_factory=dict)
    _notes: list[str] = field(default_factory=list)

    def sized(self, work: Work) -> Work:
        """The work at the size that was asked for."""
        count = self.options.count or work.count
        if work.size > BODY_SIZE:  # A --count meant for small files would fill the disk.
            count = min(count, work.count)
        if count != work.count:
            self._notes.append(f"Run with {count:,} {work.unit} in place of {work.count:,}.")
        return replace(work, count=count, runs=self.options.runs or work.runs)

    def race(self, work: Work) -> Race:
        contenders = self._contenders(work)
        if work not in self.earlier:
            self.earlier[work] = self._by_turns(work, contenders)
        race = self.earlier[work]
        self._series += race.values()
        self._versions |= {
            each.name: each.version for each in contenders if each.name in race and each.version
        }
        return race

    def profile(self, label: object) -> Path | None:
        return self.options.profile and self.options.profile / f"{self.name}.{label}.txt"

    def result(self, title: str, verdicts: list[Verdict]) -> Result:
        notes = list(dict.fromkeys(self._notes))
        return Result(title, _setting(), self._versions, self._series, verdicts, notes)

    def _contenders(self, work: Work) -> list[Contender]:
        contenders = [Contender(DOORSTEP, version("doorstep"), doorstep)]
        for name in work.peers if self.options.peers else ():
            if peer := _installed(name):
                contenders.append(peer)
            else:
                self._notes.append(f"{name} could not be installed, and is left out.")
        return contenders

    def _by_turns(self, work: Work, contenders: list[Contender]) -> Race:
        race = {each.name: Series(work.title, work.count, each.name) for each in contenders}
        profile = self.profile(len(self._series) + 1)
        with feeds(work.source) as make_feed:
            for turn in range(work.runs):
                first = turn % len(contenders)  # Each round has another leader.
                for each in contenders[first:] + contenders[:first]:
                    if each.name not in race:
                        continue
                    try:
                        run = measure(work, make_feed, each.make, profile)
                    except FAILURES as error:
                        if each.name == DOORSTEP:
                            raise
                        print(f"{each.name} failed: {error}", file=sys.stderr)
                        self._notes.append(f"{each.name} failed a run, and is left out.")
                        del race[each.name]
                    else:
                        race[each.name].runs.append(run)
                        print(f"  {work.title}: {each.name}, {run.rate:,.0f} a second", file=sys.stderr)
        return race


@cache
def _installed(peer: str) -> Contender | None:
    try:
        return INSTALLERS[peer]()
    except FAILURES as error:
        print(f"Could not run {peer}: {error}", file=sys.stderr)
        return None


@cache
def _setting() -> str:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    git = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.run(git, cwd=ROOT, capture_output=True, text=True, timeout=30).stdout.strip()
    machine = f"{len(os.sched_getaffinity(0))} cores ({platform.machine()}), {memory:.0f} GiB"
    return f"{machine}, Python {platform.python_version()}, {date.today()}, commit {commit or 'unknown'}"
