"""Faults that spend a quorum queue's delivery limit on messages of which the daemon may have no copy."""

import signal
import time
from contextlib import nullcontext
from functools import partial

from rig.chaos.disk import MIB
from rig.chaos.evidence import Post
from rig.chaos.plan import Step
from rig.chaos.queues import HEARTBEAT
from rig.chaos.scenarios import DELIVERY_LIMIT
from rig.chaos.stage import Stage

_RESTARTS = DELIVERY_LIMIT + 2
_LARGEST = 15 * MIB  # RabbitMQ takes 16 MiB at most
_SLOW_ANSWER = 2.0
_SLOW_LINK = 20_000_000  # bytes a second


def oversized_header(stage: Stage, step: Step) -> None:
    """The daemon may deliver the message or hold it, but must not let the ordinary ones behind it drop."""
    stage.until_all_settled()
    padding = "x" * int((1.05 + step.strength) * MIB)
    oversized = stage.queues.produce_with_header(stage.new_body(100), "padding", padding)
    stage.source.produce([stage.new_body(100) for _ in range(stage.scenario.in_flight + 8)])
    identity = next(one.identity for one in stage.evidence.produced if one.body == oversized)

    def held() -> bool:
        return bool((stage.operator.status()["held"] or {}).get("identity") == identity)

    stage.until(lambda: stage.has_left(oversized) or held(), "the oversized message to be taken")
    if not stage.has_left(oversized):
        stage.evidence.parked.add(oversized)
        stage.operator.run("park")
        stage.until_all_settled()
        stage.operator.run("parked replay", stage.operator.parked_id(oversized))


def terminate_with_large_prefetch(stage: Stage, step: Step) -> None:
    """Each run delivers the 64 MiB that it has in flight, so it takes many messages to outlast the limit."""
    _restart_with_large_prefetch(stage, step, signal.SIGTERM, count=5 * _RESTARTS)


def kill_with_large_prefetch(stage: Stage, step: Step) -> None:
    _restart_with_large_prefetch(stage, step, signal.SIGKILL, count=9)


def restart_without_room(stage: Stage, step: Step) -> None:
    """The door is out, and the state's disk has no room for a copy of the one message in the queue."""
    stage.fault.exit_codes = (0, 75)
    stage.until_all_settled()
    with stage.disk_leaving(MIB), stage.answering(lambda _: 503):
        posts = len(stage.evidence.posts)
        stage.source.produce([stage.new_body(int((2 + 6 * step.strength) * MIB))])
        stage.until(lambda: any(post.status for post in stage.evidence.posts[posts:]), "a 503")
        stage.report("the exit code with a copy unwritten", stage.stop(), 75 if stage.disk.mounted else 0)
        for _ in range(_RESTARTS):
            stage.until_started()
            stage.let_pass(0.7)
            stage.stop()


def terminate_on_slow_link(stage: Stage, step: Step) -> None:
    """The broker is still sending when the daemon leaves. What the door accepted must not come again."""
    stage.fault.exit_codes, stage.fault.interruptions = (0,), 0
    large = _queue_while_stopped(stage, [_LARGEST] * 8)
    source = stage.daemon.config["source"]
    source["heartbeat"] = 30  # RabbitMQ hears none while it sends, and would hang up.
    with stage.queues.throttled(_SLOW_LINK), stage.answering(partial(_answer_slowly, large)):
        posts = len(stage.evidence.posts)
        count = 2 + int(3 * step.strength)
        stage.until(lambda: len(stage.evidence.posts) >= posts + count, f"{count} large messages")
        stage.stop()
    source["heartbeat"] = HEARTBEAT


def _restart_with_large_prefetch(stage: Stage, step: Step, number: signal.Signals, count: int) -> None:
    """Half the time, the disk has room for only some of the copies until the restarts are over."""
    stage.fault.exit_codes = (0, 75) if number is signal.SIGTERM else (0, -number)
    stage.fault.interruptions = _RESTARTS
    large = _queue_while_stopped(stage, [_LARGEST - index * 64 * 1024 for index in range(count)])
    shortage = stage.disk_leaving(48 * MIB) if step.strength > 0.5 else nullcontext()
    with shortage, stage.answering(partial(_answer_slowly, large)):
        for _ in range(_RESTARTS):
            _until_busy(stage)
            stage.stop(number)


def _until_busy(stage: Stage) -> None:
    """Until a request is half-way to its answer. A daemon that does not subscribe will make none."""
    posts = len(stage.evidence.posts)
    stage.until_started()
    stage.let_pass(5, unless=lambda: len(stage.evidence.posts) > posts)
    stage.let_pass(_SLOW_ANSWER / 2)


def _queue_while_stopped(stage: Stage, sizes: list[int]) -> set[bytes]:
    """So that the next subscription prefetches them all at once."""
    stage.until_all_settled()
    stage.stop()
    for size in sizes:
        stage.source.produce([stage.new_body(size)])
    return {one.body for one in stage.evidence.produced[-len(sizes) :]}


def _answer_slowly(bodies: set[bytes], post: Post) -> None:
    if post.body in bodies:
        time.sleep(_SLOW_ANSWER)
