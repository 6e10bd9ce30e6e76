"""The web console as a real process."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx

from rig.commands import BIN_DIR, environment
from rig.ports import HOST, is_listening
from rig.process import Process
from rig.service import Service
from rig.waiting import TIMEOUT


class Console(Service):
    """Serves the configs in `folder`. Its log and its token lie there too, as dotfiles."""

    def __init__(
        self,
        folder: Path,
        *,
        arguments: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        bin_dir: Path = BIN_DIR,
    ) -> None:
        super().__init__(folder, "console")
        self.port = self._ports.reserve()
        self.url = f"http://{HOST}:{self.port}"
        self.token_file = self.folder / ".console-token"
        self.arguments = list(arguments)
        self.env = dict(env or {})
        self.bin_dir = bin_dir

    @property
    def token(self) -> str:
        return self.token_file.read_text().strip()

    def client(self, **headers: str) -> httpx.Client:
        """One that has not signed in."""
        return httpx.Client(base_url=self.url, headers=headers, timeout=2 * TIMEOUT, trust_env=False)

    def api(self) -> httpx.Client:
        """Its paths start below /api."""
        client = self.client(Authorization=f"Bearer {self.token}")
        client.base_url = client.base_url.join("/api")
        return client

    @contextmanager
    def signed_in(self) -> Iterator[httpx.Client]:
        """Acts as a browser does. Its paths start below the random one that the pages lie under."""
        with self.client(Origin=self.url) as client:
            client.follow_redirects = True
            overview = client.post("/", data={"token": self.token}).raise_for_status()
            assert re.fullmatch(r"/\w+/", overview.url.path), f"signing in led to {overview.url}"
            client.base_url = overview.url
            yield client

    def wait_until_ready(self) -> None:
        self.process.wait_until(lambda: is_listening(self.port), "the console to listen")
        with self.client() as client:
            client.get("/").raise_for_status()

    def _launch(self) -> Process:
        options: list[str | Path] = ["--listen", f"{HOST}:{self.port}", "--token-file", self.token_file]
        argv = [self.bin_dir / "doorstep", "console", self.folder, *options, *self.arguments]
        return Process(argv, log_file=self.log_file, env=environment(self.env))
