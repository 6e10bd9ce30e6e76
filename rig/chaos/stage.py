"""The running parts of one scenario, with a supervisor that restarts the daemon as systemd would."""

import random
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from rig.chaos import parents
from rig.chaos.disk import MIB, Disk
from rig.chaos.door_proxy import DoorProxy, Rule
from rig.chaos.evidence import Evidence, Fault, JournalEvent, Report, SinkFacts
from rig.chaos.files import Files
from rig.chaos.operator import Operator
from rig.chaos.outlet import DOOR_TIMEOUT, Outlet
from rig.chaos.queues import Queues
from rig.chaos.scenarios import PARK_AFTER, SINKS, Scenario
from rig.chaos.server import Server
from rig.daemon import Daemon
from rig.local_door import LocalDoor
from rig.waiting import wait_until

PATIENCE = 90.0  # only a failure waits this long
_ROUNDS = 2.0  # the operator has a look this often during a wait


class Stage:
    def __init__(
        self, scenario: Scenario, folder: Path, evidence: Evidence, cleanup: ExitStack, bin_dir: Path
    ) -> None:
        self.scenario = scenario
        self.evidence = evidence
        self.source = (Files if scenario.files else Queues)(scenario, folder, evidence, cleanup)
        disk_size = (640 if scenario.limited else 128 if scenario.splits else 48) * MIB
        self.disk = cleanup.enter_context(closing(Disk(folder / "disk", disk_size)))
        self.outlets = [
            Outlet(name, folder, evidence.posts, self._before_acceptance, cleanup)
            for name in (SINKS if scenario.second else [""])
        ]
        self.aimed = self.outlets[0]  # the one whose door a fault strikes
        if scenario.second:
            for name, window, buffer in zip(SINKS, scenario.windows, (None, scenario.buffer), strict=True):
                # The daemon's clock starts before the proxy has the request.
                evidence.sinks[name] = SinkFacts(window, bool(buffer), timeout=0.9 * DOOR_TIMEOUT)
        self.daemon = cleanup.enter_context(
            Daemon(
                folder / "daemon",
                run_with="doorstep-file" if scenario.files else "doorstep-stomp",
                bin_dir=bin_dir,
                state_dir=str(self.disk.folder / "state"),
                source=self.source.settings(),
                **self._sink_tables(),
                parts=parents.SETTINGS if scenario.splits else None,
                delivery={
                    "in_flight": scenario.in_flight,
                    "retry_initial": "20ms",
                    "retry_max": "300ms",
                    "park_after": PARK_AFTER if scenario.parks else None,
                },
            )
        )
        self.operator = Operator(self.daemon, evidence)
        self._done = 0
        self._extras = 0

    @property
    def door(self) -> LocalDoor:
        return self.aimed.door

    @property
    def proxy(self) -> DoorProxy:
        return self.aimed.proxy

    @property
    def fault(self) -> Fault:
        return self.evidence.faults[-1]

    @property
    def files(self) -> Files:
        assert isinstance(self.source, Files)
        return self.source

    @property
    def server(self) -> Server:
        assert self.files.server
        return self.files.server

    @property
    def queues(self) -> Queues:
        assert isinstance(self.source, Queues)
        return self.source

    @property
    def victim(self) -> bytes:
        """The first message that the trap caught."""
        return self.proxy.trap.caught[0].body

    def release(self) -> None:
        for outlet in self.outlets:
            outlet.proxy.trap.released.set()

    @contextmanager
    def answering(self, rule: Rule) -> Iterator[None]:
        self.proxy.rule = rule
        self.release()
        try:
            yield
        finally:
            self.proxy.rule = None

    @contextmanager
    def disk_shortage(self, shortage: AbstractContextManager[None]) -> Iterator[None]:
        began = time.monotonic()
        with shortage:
            yield
        self.evidence.disk_shortages.append((began, time.monotonic()))

    def disk_leaving(self, room: int) -> AbstractContextManager[None]:
        return self.disk_shortage(self.disk.leaving(room))

    def new_body(self, size: int) -> bytes:
        """For a message that a fault adds to those of the plan."""
        self._extras += 1
        label, chance = b"extra %d" % self._extras, random.Random(self._extras)
        return (
            parents.parent(label, chance) if self.scenario.splits else label + b"\n" + chance.randbytes(size)
        )

    def note_parked(self, body: bytes) -> None:
        (self.evidence.sinks.get(self.aimed.name) or self.evidence).parked.add(body)

    def report(self, subject: str, told: object, true: object) -> None:
        self.evidence.reports.append(Report(time.monotonic(), subject, told, true))

    def has_left(self, body: bytes) -> bool:
        """The source no longer has the message."""
        return body in self.evidence.settled or body in self.evidence.dead_letters

    def is_past_door(self, body: bytes) -> bool:
        """The door that is aimed at has accepted it, or will not be offered it again."""
        left = not self._is_buffered(self.aimed) and self.has_left(self.evidence.parent_of(body))
        return left or body in self.proxy.accepted_bodies

    def stop(self, number: signal.Signals = signal.SIGTERM) -> int:
        """Ends the daemon, which stays down until the next wait. Returns its exit code."""
        self.until_started()
        self.daemon.signal(number)
        return self.daemon.wait(PATIENCE)

    def until(self, condition: Callable[[], object], what: str) -> None:
        def supervised() -> object:
            if not self.daemon.running:
                self.evidence.exits.append((time.monotonic(), self.daemon.wait()))
                self.daemon.start()
            self.source.observe()
            return condition()

        wait_until(supervised, what, PATIENCE)

    def attend_until(self, condition: Callable[[], object], what: str) -> None:
        """Like `until`, with an operator who steps in where a quorum queue may call for one."""
        latest = time.monotonic()

        def attended() -> object:
            nonlocal latest
            if self.scenario.source == "quorum" and time.monotonic() > latest + _ROUNDS:
                self._attend()
                latest = time.monotonic()
            return condition()

        self.until(attended, what)

    def until_started(self) -> None:
        """A daemon that has only just been launched would die of a SIGTERM."""
        self.until(lambda: self.daemon.events("started"), "the daemon to start")

    def let_pass(self, seconds: float, unless: Callable[[], object] = bool) -> None:
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() >= end or unless(), f"{seconds:g} s to pass")

    def until_exit(self) -> None:
        """Waits for the daemon to end under the present fault, and to be restarted."""
        exits = self.evidence.exits
        self.until(lambda: exits and exits[-1][0] > self.fault.began, "the daemon to exit")

    def until_all_settled(self) -> None:
        evidence = self.evidence
        unseen = self.source.settles_unseen
        watched = [outlet.proxy for outlet in self.outlets if unseen or self._is_buffered(outlet)]

        def done(body: bytes) -> bool:
            parts = evidence.parts_of(body).keys()
            return (unseen or self.has_left(body)) and all(parts <= each.accepted_bodies for each in watched)

        def caught_up() -> bool:
            for message in evidence.produced[self._done :]:
                if not done(message.body) and message.body not in evidence.withdrawn:
                    return False
                self._done += 1
            return True

        def no_copy_waits() -> bool:
            """A dead letter that has no copy is lost, which is for the checker to say."""
            missing = self._missing_dead_letters()
            return not (missing and missing & self.operator.parked("--copies").keys())

        self.release()
        self.attend_until(caught_up, "every message to be settled")
        self.attend_until(no_copy_waits, "the copies of what the broker dropped to be delivered")

    def take_stock(self) -> None:
        self.release()
        if code := self.stop():
            self.evidence.exits.append((time.monotonic(), code))
        self.source.observe()
        self.source.take_stock()
        for outlet in self.outlets:
            (self.evidence.sinks.get(outlet.name) or self.evidence).stored = outlet.stored()
        self.evidence.journal = {
            JournalEvent(event["event"], event["correlation"], event.get("status"), event.get("sink"))
            for event in self.outlets[0].door.journal(origin="connector")
            if "correlation" in event
        }

    def _sink_tables(self) -> dict[str, Any]:
        if not self.scenario.second:
            return {"door": self.aimed.settings()}
        first, second = ({"type": "door", **outlet.settings()} for outlet in self.outlets)
        second |= {"in_flight": self.scenario.second, "buffer": self.scenario.buffer}
        return {"sinks": dict(zip(SINKS, (first, second), strict=True))}

    def _is_buffered(self, outlet: Outlet) -> bool:
        return outlet.name in self.evidence.sinks and self.evidence.sinks[outlet.name].buffered

    def _before_acceptance(self, body: bytes) -> None:
        self.source.before_acceptance(self.evidence.parent_of(body))

    def _attend(self) -> None:
        self.queues.collect_dead_letters()
        if missing := self._missing_dead_letters():
            self.operator.rescue(missing)
        self.operator.retry_if_asked()

    def _missing_dead_letters(self) -> set[bytes]:
        return self.evidence.dead_letters - self.proxy.accepted_bodies - self.evidence.removed.keys()
