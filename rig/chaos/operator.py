"""The commands that an operator runs."""

import json
from pathlib import Path
from typing import Any

from rig.chaos.evidence import Evidence
from rig.daemon import Daemon


class Operator:
    def __init__(self, daemon: Daemon, evidence: Evidence) -> None:
        self.rescues = 0  # replays of messages that the broker had dropped
        self.retries = 0  # of a daemon that had stopped subscribing
        self._daemon = daemon
        self._evidence = evidence

    def run(self, verb: str, *arguments: str | Path) -> str:
        """What the command prints. It must succeed."""
        result = self._daemon.command(verb, *arguments)
        if result.returncode:
            raise ChildProcessError(f"doorstep {verb} exited with {result.returncode}: {result.stderr}")
        return result.stdout

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self._daemon.command("status", "--json").stdout)[0])

    def parked(self, *options: str) -> dict[bytes, str]:
        """The id of each message in the parked list, by its body."""
        bodies = {post.correlation.encode(): post.body for post in reversed(self._evidence.posts)}
        bodies |= {one.identity.encode(): one.body for one in self._evidence.produced if one.identity}
        found = {}
        for entry in json.loads(self.run("parked list", "--json", *options)):
            identity, correlation = entry["identity"].encode(), entry["correlation"].encode()
            found[bodies.get(identity) or bodies.get(correlation) or identity] = str(entry["id"])
        return found

    def parked_id(self, body: bytes) -> str:
        if not (found := self.parked().get(body)):
            raise ChildProcessError(f"doorstep parked list lacks {body.splitlines()[0]!r}")
        return found

    def rescue(self, bodies: set[bytes]) -> None:
        """Replays those of the messages that are parked."""
        for body, parked_id in self.parked().items():
            if body in bodies:
                self._evidence.parked.add(body)
                self.rescues += self._daemon.command("parked replay", parked_id).returncode == 0

    def retry_if_asked(self) -> None:
        """A daemon stops subscribing when it keeps getting only a part of a message, and says so."""
        status = self.status()
        if status["state"] == "source unavailable" and "doorstep retry" in status["detail"]:
            self.run("retry")
            self.retries += 1
