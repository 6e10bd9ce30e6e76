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
    """The child's pid. What `work` returns is its exit code."""
    parent, libc = os.getpid(), ctypes.CDLL(None)
    gc.freeze()  # A collection would write to every object's page, and so end the sharing.
    if pid := os.fork():
        return pid
    code = 1
    try:
        # A terminal's Ctrl-C and hang-up go to the supervisor alone, which passes on what they mean.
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
