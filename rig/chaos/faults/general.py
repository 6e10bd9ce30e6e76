"""Faults of the daemon, the door, the broker, the network and the files in flight."""

import os
import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rig.chaos.evidence import Post
from rig.chaos.outlet import DOOR_TIMEOUT
from rig.chaos.plan import Step
from rig.chaos.queues import HEARTBEAT, HOLD_LIMIT
from rig.chaos.stage import Stage
from rig.service import Service

_OUTLASTS_HEARTBEATS = 7 * HEARTBEAT


def kill_daemon(stage: Stage, step: Step) -> None:
    stage.fault.exit_codes = (-signal.SIGKILL,)
    stage.daemon.kill()


def terminate_daemon(stage: Stage, step: Step) -> None:
    stage.fault.exit_codes = (0,)
    stage.daemon.signal(signal.SIGTERM)
    stage.release()
    stage.until_exit()


def freeze_daemon(stage: Stage, step: Step) -> None:
    seconds = step.strength * 1.5 * DOOR_TIMEOUT
    stage.fault.loses_acks = seconds > HEARTBEAT  # A broker hangs up on a daemon that misses its heartbeats.
    with _frozen(stage, stage.daemon):
        stage.let_pass(seconds)


def kill_door(stage: Stage, step: Step) -> None:
    stage.door.kill()
    stage.proxy.trap.lose_replies = True
    stage.proxy.stop()
    stage.door.start()
    stage.proxy.start()


def freeze_door(stage: Stage, step: Step) -> None:
    with _frozen(stage, stage.door):
        _outlast_one_timeout(stage, step)


def cut_door_connections(stage: Stage, step: Step) -> None:
    stage.proxy.cut()


def stall_door_connections(stage: Stage, step: Step) -> None:
    _outlast_one_timeout(stage, step)


def half_open_door_connections(stage: Stage, step: Step) -> None:
    stage.proxy.half_open()


def lose_replies(stage: Stage, step: Step) -> None:
    stage.proxy.trap.lose_replies = True


def journal_outage(stage: Stage, step: Step) -> None:
    """The journal answers 503 until the daemon has been killed or stopped."""
    number = signal.SIGKILL if step.strength < 0.5 else signal.SIGTERM
    stage.fault.exit_codes = (-number if number is signal.SIGKILL else 0,)
    stage.outlets[0].proxy.journal_is_down = True
    stage.release()
    stage.let_pass(0.3)
    stage.stop(number)
    stage.outlets[0].proxy.journal_is_down = False


def rotate_token(stage: Stage, step: Step) -> None:
    """Door and daemon read one file, so the old token is refused from this instant."""
    stage.door.set_credential("orders", token=os.urandom(16).hex())


def fill_disk(stage: Stage, step: Step) -> None:
    """An outage meanwhile gives the daemon something to write."""
    stage.fault.exit_codes = (75,)
    with stage.disk_shortage(stage.disk.full(stage.daemon.pid)):
        with stage.answering(lambda _: 503):
            stage.let_pass(0.3 + step.strength * HOLD_LIMIT * 1.5)
        stage.let_pass(0.7)


def long_outage(stage: Stage, step: Step) -> None:
    with stage.answering(lambda _: 503):
        stage.let_pass(HOLD_LIMIT * (1.2 + step.strength))


def long_refusal(stage: Stage, step: Step) -> None:
    victim, status = stage.victim, 422 if step.strength < 0.5 else 500
    with stage.answering(lambda post: status if post.body == victim else None):
        stage.let_pass(HOLD_LIMIT * (1.2 + step.strength))


def refuse_until_parked(stage: Stage, step: Step) -> None:
    """Once the source has let go and the daemon has been killed, only the parked list can have it."""
    victim = stage.victim
    stage.note_parked(victim)
    parent = stage.evidence.parent_of(victim)
    with stage.answering(lambda post: 422 if post.body == victim else None):
        stage.until(lambda: parent in stage.evidence.settled, "the refused message to be parked")
        kill_daemon(stage, step)
    stage.until_exit()
    stage.until_all_settled()
    stage.until_started()
    stage.operator.run("parked replay", stage.operator.parked_id(victim))
    stage.until(lambda: victim in stage.proxy.accepted_bodies, "the parked message to be replayed")


def answer_status(stage: Stage, step: Step) -> None:
    if step.status in (401, 403):
        stage.fault.exit_codes = (77,)
        with stage.answering(lambda _: step.status):
            stage.until_exit()
        return
    # Every message that is held gets it, up to three times.
    times = 1 if step.status < 300 or step.status in (413, 429) else 1 + int(step.strength * 3)
    victims = {post.body for post in stage.proxy.trap.caught}
    given: Counter[bytes] = Counter()

    def rule(post: Post) -> int | None:
        given[post.body] += 1
        return step.status if post.body in victims and given[post.body] <= times else None

    def over() -> bool:
        return all(map(stage.is_past_door, victims))

    def over_after_retry() -> bool:
        stage.operator.run("retry")
        return over()

    with stage.answering(rule):
        stage.attend_until(
            over_after_retry if step.status == 413 else over, f"what got a {step.status} to pass"
        )


def replace_file(stage: Stage, step: Step) -> None:
    stage.files.replace(stage.evidence.parent_of(stage.victim))
    stage.let_pass(step.strength**4)


def grow_file(stage: Stage, step: Step) -> None:
    stage.files.grow(stage.victim)
    stage.let_pass(step.strength**4)


def remove_file(stage: Stage, step: Step) -> None:
    stage.files.remove(stage.evidence.parent_of(stage.victim))
    stage.let_pass(step.strength**4)


def kill_broker(stage: Stage, step: Step) -> None:
    stage.fault.broker_synced = stage.queues.synced
    stage.queues.broker.kill()
    stage.release()
    stage.queues.replace_dead_broker()


def freeze_broker(stage: Stage, step: Step) -> None:
    stage.fault.loses_acks = True
    with _frozen(stage, stage.queues.broker):
        stage.let_pass(step.strength * _OUTLASTS_HEARTBEATS)


def cut_broker_connection(stage: Stage, step: Step) -> None:
    stage.fault.loses_acks = True
    for proxy in stage.queues.proxies:
        proxy.cut()


def stall_broker_connection(stage: Stage, step: Step) -> None:
    stage.fault.loses_acks = True
    for proxy in stage.queues.proxies:
        proxy.stall()
    stage.release()
    stage.let_pass(step.strength * _OUTLASTS_HEARTBEATS)
    for proxy in stage.queues.proxies:
        proxy.resume()


def half_open_broker_connection(stage: Stage, step: Step) -> None:
    stage.fault.loses_acks = True
    for proxy in stage.queues.proxies:
        proxy.half_open()


def _outlast_one_timeout(stage: Stage, step: Step) -> None:
    """Half the time the daemon gives up once. Each further timeout would be one more lost reply."""
    if step.strength < 0.5:
        stage.let_pass(step.strength * DOOR_TIMEOUT)
    else:
        stage.let_pass(1.2 * DOOR_TIMEOUT)


@contextmanager
def _frozen(stage: Stage, service: Service) -> Iterator[None]:
    service.signal(signal.SIGSTOP)
    stage.release()
    try:
        yield
    finally:
        service.signal(signal.SIGCONT)
