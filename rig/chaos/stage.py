"""The running parts of one scenario, with a supervisor that restarts the daemon as systemd would."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from rig.chaos.disk import Disk
from rig.chaos.door_proxy import DoorProxy, Rule
from rig.chaos.evidence import Evidence, Fault
from rig.chaos.files import Files
from rig.chaos.operator import Operator
from rig.chaos.queues import Queues
from rig.chaos.scenarios import PARK_AFTER, Scenario
from rig.daemon import Daemon
from rig.local_door import LocalDoor
from rig.waiting import wait_until

DOOR_TIMEOUT = 4.0
PATIENCE = 90.0  # only a failure waits this long


class Stage:
    def __init__(
        self, scenario: Scenario, folder: Path, evidence: Evidence, cleanup: ExitStack, bin_dir: Path
    ) -> None:
        self.scenario = scenario
        self.evidence = evidence
        self.source = (
            Files(scenario, folder, evidence)
            if scenario.files
            else Queues(scenario, folder, evidence, cleanup)
        )
        self.disk = cleanup.enter_context(closing(Disk(folder / "disk")))
        self.door = cleanup.enter_context(LocalDoor(folder / "door"))
        self.proxy = cleanup.enter_context(
            DoorProxy(self.door.port, evidence.posts, self.source.before_acceptance)
        )
        self.daemon = cleanup.enter_context(
            Daemon(
                folder / "daemon",
                bin_dir=bin_dir,
                state_dir=str(self.disk.folder / "state"),
                source=self.source.settings(),
                door=self.proxy.settings(token=None, token_file=self.door.token_file(), timeout=DOOR_TIMEOUT),
                delivery={
                    "in_flight": scenario.in_flight,
                    "retry_initial": "20ms",
                    "retry_max": "300ms",
                    "park_after": PARK_AFTER if scenario.parks else None,
                },
            )
        )
        self.operator = Operator(self.daemon)
        self._done = 0

    @property
    def fault(self) -> Fault:
        return self.evidence.faults[-1]

    @property
    def files(self) -> Files:
        assert isinstance(self.source, Files)
        return self.source

    @property
    def queues(self) -> Queues:
        assert isinstance(self.source, Queues)
        return self.source

    @property
    def victim(self) -> bytes:
        """The first message that the trap caught."""
        return self.proxy.trap.caught[0].body

    def release(self) -> None:
        self.proxy.trap.released.set()

    @contextmanager
    def answering(self, rule: Rule) -> Iterator[None]:
        self.proxy.rule = rule
        self.release()
        try:
            yield
        finally:
            self.proxy.rule = None

    def until(self, condition: Callable[[], object], what: str) -> None:
        def supervised() -> object:
            if not self.daemon.running:
                self.evidence.exits.append((time.monotonic(), self.daemon.wait()))
                self.daemon.start()
            self.source.observe()
            return condition()

        wait_until(supervised, what, PATIENCE)

    def let_pass(self, seconds: float, unless: Callable[[], object] = bool) -> None:
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() >= end or unless(), f"{seconds:g} s to pass")

    def until_exit(self) -> None:
        """Waits for the daemon to end under the present fault, and to be restarted."""
        exits = self.evidence.exits
        self.until(lambda: exits and exits[-1][0] > self.fault.began, "the daemon to exit")

    def until_all_settled(self) -> None:
        evidence = self.evidence
        done = self.proxy.accepted_bodies if self.source.settles_unseen else evidence.settled

        def caught_up() -> bool:
            for message in evidence.produced[self._done :]:
                if message.body not in done and message.body not in evidence.withdrawn:
                    return False
                self._done += 1
            return True

        self.until(caught_up, "every message to be settled")

    def take_stock(self) -> None:
        self.release()
        # A daemon that has only just been restarted would die of the signal.
        self.daemon.wait_for("started", timeout=PATIENCE)
        if code := self.daemon.stop():
            self.evidence.exits.append((time.monotonic(), code))
        self.source.observe()
        self.source.take_stock()
        self.evidence.stored = {message["sha256"] for message in self.door.messages()}
