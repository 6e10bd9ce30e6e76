"""Faults that only a daemon with several sinks can have."""

from rig.chaos.faults.general import kill_daemon
from rig.chaos.plan import Step
from rig.chaos.stage import Stage


def kill_behind_buffer(stage: Stage, step: Step) -> None:
    """The source lets go of messages while their sink is down, so only the buffer has them at the kill."""
    stage.until_all_settled()
    bodies = [stage.new_body(500) for _ in range(20)]
    with stage.answering(lambda _: 503):
        stage.source.produce(bodies)
        stage.until(lambda: all(map(stage.has_left, bodies)), "messages to be settled into the buffer")
        kill_daemon(stage, step)
        stage.until_exit()
