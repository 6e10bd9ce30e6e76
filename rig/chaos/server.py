"""The server of a folder, and the network before it."""

import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil  # type: ignore[import-untyped]

from rig.folders import OpenSSH, SeaweedFS
from rig.proxy import Proxy

SERVER_TIMEOUT = 2.0

# Not MinIO: it ignores If-Match, so a file that is replaced there is outside the promise.
_KINDS: dict[str, tuple[type[OpenSSH | SeaweedFS], str]] = {
    "sftp": (OpenSSH, "Install Debian's openssh-server."),
    "s3": (SeaweedFS, "It is downloaded from conda-forge, which must be within reach."),
}


class ServerMissingError(Exception):
    """The server is not installed. The text says how to get it."""


class Server:
    def __init__(self, source_type: str, folder: Path, cleanup: ExitStack) -> None:
        kind, remedy = _KINDS[source_type]
        if not kind.is_installed():
            raise ServerMissingError(f"{kind.__name__} is not installed. {remedy}")
        self.service = kind(folder)
        cleanup.enter_context(self.service)
        self.proxy = cleanup.enter_context(Proxy(self.service.port))

    def settings(self) -> dict[str, Any]:
        """What leads a daemon through the proxy."""
        if isinstance(self.service, OpenSSH):
            return {"port": self.proxy.port, "timeout": SERVER_TIMEOUT}
        return {"endpoint": f"http://{self.proxy.address}", "timeout": SERVER_TIMEOUT}

    def signal(self, number: signal.Signals) -> None:
        """To its children too: sshd serves each login from processes that outlive the listener."""
        listener = psutil.Process(self.service.pid)
        listener.suspend()  # so that it has no further child meanwhile
        for process in (*listener.children(recursive=True), listener):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def crash(self) -> None:
        self.signal(signal.SIGKILL)
        self.service.wait()
