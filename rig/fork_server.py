"""Starts Doorstep's commands by forking an interpreter that has already imported them.

Importing is most of what a test's command costs. The result is still a process of its own, which runs the
installed script. Only the tests use this: benchmarks and the chaos run start each command afresh.
"""

import gc
import json
import os
import resource
import runpy
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

_COMMANDS = {Path(sys.executable).with_name(name) for name in ("doorstep", "doorstep-file", "doorstep-stomp")}
_READ_AT_START = ("PYTHON", "LD_", "LANG", "LC_", "TZ", "MALLOC", "SSL_", "OPENSSL", "TMPDIR")
_LIMITS = (resource.RLIMIT_NOFILE, resource.RLIMIT_FSIZE, resource.RLIMIT_AS)
_LARGEST_REQUEST = 1 << 20
_DEADLINE = 60.0

_in_use: "ForkServer | None" = None


class Forked:
    """What the rig needs of a `subprocess.Popen`. The process's real parent reports its id, then its end."""

    def __init__(self, argv: Sequence[str], reports: socket.socket) -> None:
        self._argv, self._reports = argv, reports
        self._code: int | None = None
        reports.settimeout(_DEADLINE)
        self.pid = int(reports.recv(32))

    def poll(self) -> int | None:
        return self._ended_within(0)

    def wait(self, timeout: float) -> int:
        if (code := self._ended_within(timeout)) is None:
            raise subprocess.TimeoutExpired(self._argv, timeout)
        return code

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def _ended_within(self, seconds: float) -> int | None:
        if self._code is None:
            readable = select.poll()
            readable.register(self._reports, select.POLLIN)
            if readable.poll(seconds * 1000):
                # Peeking leaves the report for any other thread that waits.
                self._code = int(self._reports.recv(32, socket.MSG_PEEK))
                self._reports.shutdown(socket.SHUT_WR)
        return self._code

    def __del__(self) -> None:
        self._reports.close()


class ForkServer:
    def __init__(self) -> None:
        self._start_conditions = _start_conditions(os.environ)
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            argv = [sys.executable, "-P", __file__, str(theirs.fileno())]
            self._process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])

    def can_start(self, program: str | Path, env: Mapping[str, str]) -> bool:
        return Path(program) in _COMMANDS and _start_conditions(env) == self._start_conditions

    def start(
        self,
        argv: Sequence[str | Path],
        env: Mapping[str, str],
        cwd: Path,
        streams: Sequence[IO[Any]],
        group: int | None = None,
    ) -> Forked:
        words = [str(word) for word in argv]
        request = json.dumps([words, dict(env), os.fspath(cwd), group]).encode()
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            socket.send_fds(
                self._requests, [request], [theirs.fileno(), *(each.fileno() for each in streams)]
            )
        return Forked(words, ours)

    def close(self) -> None:
        self._requests.close()
        self._process.wait(_DEADLINE)


@contextmanager
def using(server: ForkServer | None) -> Iterator[None]:
    global _in_use
    before, _in_use = _in_use, server
    try:
        yield
    finally:
        _in_use = before


def server_for(program: str | Path, env: Mapping[str, str] | None) -> ForkServer | None:
    """None if the program must start afresh, as when its environment would change how Python starts."""
    return _in_use if _in_use and env is not None and _in_use.can_start(program, env) else None


def _start_conditions(env: Mapping[str, str]) -> object:
    umask = [line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("Umask")]
    variables = {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}
    return variables, umask, [resource.getrlimit(limit) for limit in _LIMITS]


def _import_doorstep() -> None:
    from importlib import import_module

    import_module("connectors.cli.main")
    from connectors.contract import sink_manifest
    from connectors.runtime.settings import settings_model
    from gateway_client.config import tables_in

    for source_type in ("file", "stomp", "sftp", "s3", "smb", "ftp", "jira", "confluence", "gitlab", "slack"):
        for model in tables_in(settings_model(source_type, {"door": {}})):
            model.model_rebuild()
    sink_manifest("door")
    for module in ("httpcore", "anyio._backends._asyncio", "asyncssh", "connectors.console.server"):
        import_module(module)
    import_module("connectors.runtime.cluster.replica")
    gc.freeze()


def _serve(requests: socket.socket) -> list[str]:
    """Returns only in a new process, with the command that it is to run."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, descriptors, *_ = socket.recv_fds(requests, _LARGEST_REQUEST, 4)
        if not request:
            sys.exit()
        if not os.fork():
            break
        for descriptor in descriptors:
            os.close(descriptor)
    requests.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    argv, env, cwd, group = json.loads(request)
    with socket.socket(fileno=descriptors[0]) as reports:
        if pid := os.fork():
            _report(pid, group, reports)
    if group:
        os.setpgid(0, group)
    for number, descriptor in enumerate(descriptors[1:]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    return list(argv)


def _report(pid: int, group: int | None, reports: socket.socket) -> None:
    with suppress(OSError):
        if group:
            os.setpgid(pid, group)
        reports.send(b"%d" % pid)
        # The process stays a zombie until the test has read its end, so that no other gets its id.
        end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        assert end
        reports.send(b"%d" % (end.si_status if end.si_code == os.CLD_EXITED else -end.si_status))
        reports.recv(1)
        os.waitpid(pid, 0)
    os._exit(0)


if __name__ == "__main__":
    _import_doorstep()
    sys.argv = _serve(socket.socket(fileno=int(sys.argv[1])))
    runpy.run_path(sys.argv[0], run_name="__main__")
