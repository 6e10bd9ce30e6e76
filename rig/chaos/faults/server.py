"""Faults of a folder's server, and of the network before it."""

import signal

from rig.chaos.plan import Step
from rig.chaos.server import SERVER_TIMEOUT
from rig.chaos.stage import Stage

_OUTLASTS_TIMEOUTS = 3 * SERVER_TIMEOUT


def kill(stage: Stage, step: Step) -> None:
    with stage.files.shelf.server_down():
        stage.server.crash()
        stage.release()
        stage.let_pass(step.strength * SERVER_TIMEOUT)
        stage.server.service.start()


def freeze(stage: Stage, step: Step) -> None:
    with stage.files.shelf.server_down():
        stage.server.signal(signal.SIGSTOP)
        stage.release()
        try:
            stage.let_pass(step.strength * _OUTLASTS_TIMEOUTS)
        finally:
            stage.server.signal(signal.SIGCONT)


def cut_connections(stage: Stage, step: Step) -> None:
    stage.server.proxy.cut()


def stall_connections(stage: Stage, step: Step) -> None:
    stage.server.proxy.stall()
    stage.release()
    stage.let_pass(step.strength * _OUTLASTS_TIMEOUTS)
    stage.server.proxy.resume()


def half_open_connections(stage: Stage, step: Step) -> None:
    stage.server.proxy.half_open()


def lose_answers(stage: Stage, step: Step) -> None:
    """The server renames or deletes, and the daemon never hears that it has."""
    stage.server.proxy.stall("to_client")
    stage.release()
    stage.let_pass(step.strength * SERVER_TIMEOUT)
    stage.server.proxy.cut()
    stage.server.proxy.resume()
