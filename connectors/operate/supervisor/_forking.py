"""Starts a child that ends with its parent."""

import ctypes
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD)
"""The supervisor blocks these and waits for them. In a child they stay blocked until it has handlers."""

_PR_SET_PDEATHSIG = 1


def fork(work: Callable[[], int], unwanted_descriptors: Iterable[int] = ()) -> int:
    """Runs `work` in a child, whose exit code is its result. Returns the child's pid."""
    parent, libc = os.getpid(), ctypes.CDLL(None)
    gc.freeze()  # A collection would write to every object's page, and end copy-on-write sharing.
    if pid := os.fork():
        return pid
    code = 1
    try:
        # A new session, so that a terminal's Ctrl-C and hang-up reach only the supervisor.
        os.setsid()
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        for descriptor in unwanted_descriptors:
            os.close(descriptor)
        code = work() if os.getppid() == parent else 0
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stderr.flush()
        os._exit(code)
