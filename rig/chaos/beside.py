"""What befalls the other sink while a fault strikes, and how many repeats the two may cost each sink."""

import time

from rig.chaos.door_proxy import Trap
from rig.chaos.plan import Beside, Moment, Step
from rig.chaos.queues import HOLD_LIMIT
from rig.chaos.stage import Stage

_LONGEST_HOLD = 1.0  # well within the door's timeout
_AT_ONE_DOOR = ("door ", "reply lost", "token rotated", "long ", "status")


class OtherSink:
    """Made before the batch is produced."""

    def __init__(self, stage: Stage, step: Step, requests: int) -> None:
        self._stage = stage
        self._step = step
        [self._outlet] = (outlet for outlet in stage.outlets if outlet is not stage.aimed)
        proxy = self._outlet.proxy
        holds = step.beside not in (Beside.WELL, Beside.DOWN) and step.moment is not Moment.ANY
        self._trap = proxy.trap = Trap(Moment.REPLY if holds else Moment.ANY, int(step.lag * requests / 2))
        back_at = time.monotonic() + (step.lag * 2 * HOLD_LIMIT if step.beside is Beside.DOWN else 0)
        proxy.rule = lambda _: 503 if time.monotonic() < back_at else None

    def let_go_if_overdue(self) -> None:
        """The sink that is aimed at may have to wait for this one before it gets to its own trap."""
        if self._trap.caught and time.monotonic() > self._trap.caught[0].began + _LONGEST_HOLD:
            self._trap.released.set()

    def strike(self) -> None:
        if self._step.beside is Beside.CUT:
            self._outlet.proxy.cut()
        self._trap.lose_replies = self._step.beside is Beside.REPLIES_LOST
        if self._spares_it:
            self._trap.released.set()

    def note_cost(self) -> None:
        """After the fault. A clean stop repeats nothing, nor does one door's trouble at the other."""
        stage, step, fault = self._stage, self._step, self._stage.fault
        cost = 0 if step.fault == "daemon terminated" else fault.interruptions
        own = step.beside in (Beside.CUT, Beside.REPLIES_LOST)
        fault.interruptions_at = {
            stage.aimed.name: cost,
            self._outlet.name: own + (0 if self._spares_it else cost),
        }

    @property
    def _spares_it(self) -> bool:
        return self._step.fault.startswith(_AT_ONE_DOOR) and self._step.status not in (401, 403)
