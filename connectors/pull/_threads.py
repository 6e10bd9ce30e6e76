"""Blocking work that a stop need not wait for."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_own_thread(work: Callable[[], T], explained: Callable[[Exception], Exception]) -> "Future[T]":
    """Runs `work` on a daemon thread, which unlike a pool's thread cannot keep the process alive."""
    result: Future[T] = Future()

    def finish() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(explained(error))

    result.set_running_or_notify_cancel()
    threading.Thread(target=finish, daemon=True).start()
    return result
