"""Loopback ports that stay ours while their server is down, so that it can restart on the same one."""

import random
import socket

HOST = "127.0.0.1"

# Below the ephemeral range, where any outgoing connection could take a port during a restart.
_CANDIDATES = range(16_000, 32_768)


class Ports:
    """Reserves a TCP port by holding the UDP port of that number: a machine-wide lock that dies with us."""

    def __init__(self) -> None:
        self._locks: list[socket.socket] = []

    def reserve(self) -> int:
        # Not the global generator: runs that share a seed would all try the same ports.
        for port in random.SystemRandom().sample(_CANDIDATES, 200):
            lock = socket.socket(type=socket.SOCK_DGRAM)
            try:
                lock.bind((HOST, port))
                with socket.socket() as trial:
                    trial.bind((HOST, port))
            except OSError:
                lock.close()
            else:
                self._locks.append(lock)
                return port
        raise OSError(f"found no free port in {_CANDIDATES}")

    def close(self) -> None:
        while self._locks:
            self._locks.pop().close()


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        client.settimeout(1)
        return client.connect_ex((HOST, port)) == 0
