"""A running daemon under py-spy."""

import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.tally import BenchmarkError
from rig.commands import BIN_DIR
from rig.process import Process, tail
from rig.service import Service


def find_py_spy() -> str:
    if found := shutil.which("py-spy", path=f"{BIN_DIR}{os.pathsep}{os.environ['PATH']}"):
        return found
    raise BenchmarkError(f"--profile needs py-spy: run `{BIN_DIR / 'pip'} install py-spy`")


@contextmanager
def profiled(daemon: Service, output: Path) -> Iterator[None]:
    """Write collapsed stacks, one a line with its count of samples, from the daemon's first log line on."""
    daemon.process.wait_until(lambda: daemon.log_file.stat().st_size, "the daemon to start")
    output.parent.mkdir(parents=True, exist_ok=True)
    output.unlink(missing_ok=True)
    options = f"record --format raw --threads --rate 200 --nonblocking --pid {daemon.pid}".split()
    spy = Process([find_py_spy(), *options, "-o", output.absolute()], log_file=daemon.folder / ".py-spy.log")
    try:
        yield
    finally:
        spy.signal(signal.SIGINT)
        spy.wait()
    if not output.exists():
        raise BenchmarkError(f"py-spy wrote nothing. It needs leave to trace:\n{tail(spy.log_file, lines=5)}")
    print(f"Profile: {output}")
