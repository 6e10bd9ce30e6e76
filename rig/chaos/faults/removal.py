"""An operator removes a queue's message while the daemon does not have it. It must never be delivered."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rig.chaos.plan import Step
from rig.chaos.stage import Stage


def drop_while_stopped(stage: Stage, step: Step) -> None:
    stage.fault.exit_codes = (0,)
    with _refused(stage) as victim:
        stage.stop()
        stage.operator.run("parked drop", _park(stage, victim), "--yes")


def drop_while_paused(stage: Stage, step: Step) -> None:
    with _refused(stage) as victim:
        stage.operator.run("pause")
        _until_given_back(stage)
        stage.operator.run("parked drop", _park(stage, victim), "--yes")
    stage.operator.run("resume")


def correct_while_stopped(stage: Stage, step: Step) -> None:
    stage.fault.exit_codes = (0,)
    with _refused(stage) as victim:
        stage.stop()
        corrected = stage.daemon.folder / "corrected"
        corrected.write_bytes(b"corrected " + victim)
        stage.evidence.corrections[corrected.read_bytes()] = victim
        stage.operator.run("parked replay", _park(stage, victim), "--body", corrected)


def remove_at_broker(stage: Stage, step: Step) -> None:
    """This broker drops nothing by itself, so a copy that it does not return must be parked, not posted."""
    victim = stage.victim
    with stage.answering(lambda _: 404):
        _until_given_back(stage)
        stage.queues.remove(victim)
    stage.until_all_settled()
    stage.until(
        lambda: victim in stage.proxy.accepted_bodies or victim in stage.operator.parked(),
        "the copy of the removed message to be parked",
    )
    if victim not in stage.proxy.accepted_bodies:
        stage.operator.run("parked drop", stage.operator.parked_id(victim), "--yes")


@contextmanager
def _refused(stage: Stage) -> Iterator[bytes]:
    """The door refuses one message until the operator has removed it, and would accept it from then on."""
    victim, posts = stage.victim, stage.evidence.posts
    first = posts.index(stage.proxy.trap.caught[0])

    def refused_twice() -> bool:
        """The second attempt shows that the daemon heard the first refusal."""
        return sum(post.body == victim and post.status == 422 for post in posts[first:]) >= 2

    with stage.answering(lambda post: 422 if post.body == victim else None):
        stage.until(refused_twice, "the message to be refused")
        yield victim
        stage.evidence.removed[victim] = time.monotonic()


def _park(stage: Stage, victim: bytes) -> str:
    stage.evidence.parked.add(victim)
    stage.operator.run("park")
    return stage.operator.parked_id(victim)


def _until_given_back(stage: Stage) -> None:
    stage.until(lambda: not stage.queues.connected, "the daemon to give its messages back")
