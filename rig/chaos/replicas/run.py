"""Takes three replicas through their rounds: a batch of messages, a fault among them, and the recovery."""

import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from rig.chaos.checker import Violation
from rig.chaos.replicas.checker import Round, check
from rig.chaos.replicas.scenarios import CALM, LEASE, Scenario
from rig.chaos.replicas.sources import Folder, Queue, Source
from rig.commands import BIN_DIR
from rig.daemon import Daemon
from rig.postgres import Postgres
from rig.proxy import Proxy
from rig.replicas import make_replica, slots_by_replica, wait_until_settled
from rig.scripted_door import Request, ScriptedDoor
from rig.skewed_clock import SkewedClock
from rig.waiting import wait_until

PATIENCE = 180.0
_SKEW = 600
"""Far more than the lease, and less than the 15 minutes that S3 allows a signature."""
_UNFINISHED = """
    SELECT (SELECT count(*) FROM records WHERE kind IN ('copy', 'parked')),
        (SELECT count(*) FROM replicas WHERE snapshot NOT LIKE '%"in_flight":0%')
"""


@dataclass
class Result:
    scenario: Scenario
    rounds: list[Round] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)
    seconds: float = 0


class _Door(ScriptedDoor):
    """Accepts everything. From the `trap`-th request on, it holds its answers until it is released."""

    def __init__(self) -> None:
        super().__init__()
        self.trap = float("inf")
        self.caught: list[Request] = []
        self.released = threading.Event()
        self.answer(self._hold)
        self.answer_journal(self._forget)

    def _hold(self, request: Request) -> int:
        if len(self.posts) >= self.trap and not self.released.is_set():
            self.caught.append(request)
            self.released.wait(PATIENCE)
        return 202

    def _forget(self, request: Request) -> int:
        request.body = b""
        return 202


def _sender(request: Request) -> str:
    return request.headers["authorization"].rpartition("-")[2]


class _Stage:
    def __init__(
        self, scenario: Scenario, folder: Path, seed: int, cleanup: ExitStack, bin_dir: Path
    ) -> None:
        self.scenario = scenario
        self.chance = random.Random(f"{seed} {scenario.name}")
        self.replaced: set[bytes] = set()
        self.source: Source = (Queue if scenario.source == "quorum" else Folder)(scenario, folder, cleanup)
        self.postgres = cleanup.enter_context(Postgres(folder / "postgres"))
        self.database = self.postgres.new_database()
        self.door = cleanup.enter_context(_Door())
        cleanup.callback(self.door.released.set)
        self.replicas: dict[str, Daemon] = {}
        self.proxies: dict[str, Proxy] = {}
        self.clocks: dict[str, SkewedClock] = {}
        self._produced = 0
        for label in "abc":
            proxy = self.proxies[label] = cleanup.enter_context(Proxy(self.postgres.port))
            (folder / label).mkdir()
            clock = self.clocks[label] = SkewedClock(folder / label)
            replica = make_replica(
                folder / label,
                self.database.url(proxy.port),
                {"lease": LEASE},
                source=self.source.settings(),
                door=self.door.settings(token=f"token-{label}", timeout=PATIENCE),
                delivery={"in_flight": scenario.in_flight, "retry_initial": "50ms", "retry_max": "1s"},
                env=clock.env,
                bin_dir=bin_dir,
            )
            self.replicas[label] = cleanup.enter_context(closing(replica)).start()
        self._until_settled()

    def play(self, fault: str, count: int) -> Round:
        door, numbers = self.door, range(self._produced, self._produced + count)
        self._produced += count
        round = Round(fault, {self._body(number): self.scenario.key_for(number) for number in numbers})
        first = len(door.posts)
        door.trap, door.caught = first + self.chance.randint(count // 10, count // 2), []
        door.released.clear()
        self.source.produce(round.produced)
        caught = wait_until(lambda: door.caught[:], "a request to hold", PATIENCE)
        victim = Counter(map(_sender, caught)).most_common(1)[0][0]
        self._replace_one(round, next(each.body for each in caught if _sender(each) == victim))
        # Half of the faults find requests held, and half find the replicas in full flight.
        if self.chance.random() < 0.5:
            door.released.set()
            time.sleep(self.chance.random() / 20)
        with self._struck(fault, victim) as struck_at:
            door.released.set()
            arrived: set[bytes] = set()

            def has_all() -> bool:
                arrived.update(post.body for post in door.posts[first + max(0, len(arrived) - 100) :])
                return arrived >= round.produced.keys()

            self._wait(has_all, f"every message after {fault}")
        self._until_settled()
        self._wait(self.source.is_empty, "the source to be empty")
        self._wait(lambda: self.database.rows(_UNFINISHED) == [(0, 0)], "nothing to be copied or in flight")
        posts = door.posts[first:]
        round.posts = [(post.body, post.identity) for post in posts if post.complete]
        if self.scenario.has_standbys and struck_at:
            later = (post.time - struck_at for post in posts if _sender(post) != victim)
            round.takeover = next(later, None)
        return round

    @contextmanager
    def _struck(self, fault: str, victim: str) -> Iterator[float | None]:
        """The fault lasts until the others have done the batch. Gives the time from which they should."""
        replica, proxy = self.replicas[victim], self.proxies[victim]
        if fault == "kill":
            replica.kill()
            yield time.monotonic()
            replica.start()
        elif fault == "stop and start":
            replica.signal(signal.SIGTERM)
            self.door.released.set()
            if code := replica.wait():
                raise ChildProcessError(f"{victim} exited with {code} at a clean stop")
            yield time.monotonic()
            replica.start()
        elif fault == "freeze":
            replica.signal(signal.SIGSTOP)
            yield time.monotonic()
            self._until_gone(victim)
            replica.signal(signal.SIGCONT)
        elif fault == "cut from the database":
            proxy.stall() if self.chance.random() < 0.5 else proxy.stop()
            yield time.monotonic()
            self._until_gone(victim)
            proxy.cut()
            proxy.resume()
            proxy.start()
        elif "database" in fault:
            self.postgres.crash()
            self.door.released.set()
            time.sleep(1.5 * LEASE if "long" in fault else 0)
            self.postgres.start()
            yield None
        else:
            if fault == "skewed clock":
                self.clocks[victim].set(self.chance.choice([-_SKEW, _SKEW]))
            yield None

    def _replace_one(self, round: Round, body: bytes) -> None:
        """The new version of a file in flight must not be removed in its place. It is the newest file."""
        successor = b"successor of " + body
        if round.fault not in CALM and self.source.replace(body, successor):
            self.replaced.add(body)
            round.produced[successor] = round.produced[body]

    def _body(self, number: int) -> bytes:
        return b"%d:%b" % (number, self.chance.randbytes(self.chance.randint(1, 2000)))

    def _until_gone(self, victim: str) -> None:
        self._wait(lambda: victim not in slots_by_replica(self.database), f"the lease of {victim} to end")

    def _until_settled(self) -> None:
        wait_until_settled(self.database, [*self.replicas.values()], PATIENCE)

    def _wait(self, condition: Callable[[], object], what: str) -> None:
        wait_until(condition, what, PATIENCE)


def run(
    scenario: Scenario,
    rounds: list[str],
    messages: int,
    folder: Path,
    *,
    seed: int = 1,
    judges_time: bool = True,
    bin_dir: Path = BIN_DIR,
) -> Result:
    """`bin_dir` holds the build to try. Every log stays in `folder`."""
    began, result = time.monotonic(), Result(scenario)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        try:
            stage = _Stage(scenario, folder.absolute(), seed, cleanup, bin_dir)
            for fault in rounds:
                result.rounds.append(stage.play(fault, -(-messages // len(rounds))))
                result.violations += check(result.rounds[-1], scenario, judges_time=judges_time)
            result.violations += _at_the_end(stage, result.rounds)
        except (TimeoutError, ChildProcessError) as error:
            result.violations.append(Violation("unfinished", str(error)))
    result.seconds = time.monotonic() - began
    return result


def _at_the_end(stage: _Stage, rounds: list[Round]) -> Iterator[Violation]:
    for label, replica in stage.replicas.items():
        if code := replica.stop():
            yield Violation("unfinished", f"{label} exited with {code}")
    if late := sum(post.complete for post in stage.door.posts) - sum(len(round.posts) for round in rounds):
        yield Violation("repeats", f"{late} requests came after their round had ended")
    if not stage.source.is_empty():
        yield Violation("unfinished", "messages are back at the source")
    if gone := stage.source.lacking({body for round in rounds for body in round.produced} - stage.replaced):
        yield Violation("lost", f"{len(gone)} are neither kept nor archived, such as {min(gone)[:40]!r}")
