import json
import os
import socket
import subprocess
import sys
import time

import httpx
import pytest
from typer.testing import CliRunner

from connectors.cli.door import app

CONFIG = """
listen = "127.0.0.1:0"
{settings}

[[credentials]]
name = "main"
token_file = "main.token"

[[credentials]]
name = "narrow"
token = "narrow-token"
flows = "allowed"

[[credentials]]
name = "slow"
token = "slow-token"
rate = 0.01
"""


def wait_for(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


class Door:
    """A door's folder, and the real server process on it."""

    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "door.toml"
        self.log_file = folder / "door.log"
        self.process = self.client = None
        (folder / "flows").mkdir()
        (folder / "main.token").write_text("main-token\n")
        self.configure()

    def configure(self, settings=""):
        self.config.write_text(CONFIG.format(settings=settings))

    def start(self, **environment):
        command = [sys.executable, "-c", "from connectors.cli.door import app; app()", "serve", self.config]
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | environment)
        wait_for(lambda: "\n" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.url = httpx.URL(json.loads(self.log.splitlines()[0])["url"])
        self.client = httpx.Client(
            base_url=self.url, headers={"Authorization": "Bearer main-token"}, timeout=30, trust_env=False
        )
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        if self.client:
            self.client.close()

    @property
    def log(self):
        return self.log_file.read_text()

    def flow(self, name, frontmatter=""):
        (self.folder / "flows" / f"{name}.md").write_text(f"---\n{frontmatter}\n---\n")
        return name

    def post(self, flow, body=b"x", token="main-token", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers["Authorization"] = f"Bearer {token}"
        return self.client.post(f"/queues/{flow}", content=body, headers=headers)

    def post_json(self, flow, value, **headers):
        return self.post(flow, json.dumps(value), content_type="application/json", **headers)

    def post_events(self, *events, token="main-token"):
        batch = "".join(json.dumps(event) + "\n" for event in events)
        return self.client.post("/journal", content=batch, headers={"Authorization": f"Bearer {token}"})

    def connect(self):
        return socket.create_connection((self.url.host, self.url.port), timeout=30)

    def announce(self, flow, size, token="main-token"):
        """Send headers alone. Returns the open connection and the first status."""
        connection = self.connect()
        connection.sendall(
            f"POST /queues/{flow} HTTP/1.1\r\nHost: door\r\nAuthorization: Bearer {token}\r\n"
            f"Content-Length: {size}\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        return connection, int(connection.recv(4096).split()[1])

    def run(self, command, *arguments):
        return CliRunner().invoke(app, [command, str(self.config), *arguments], catch_exceptions=False)

    def read(self, command, *arguments):
        return json.loads(self.run(command, *arguments, "--json").stdout)


@pytest.fixture(scope="session")
def door(tmp_path_factory):
    """One running door for the tests that each keep to a flow of their own."""
    door = Door(tmp_path_factory.mktemp("door"))
    door.configure('[journal]\nmask = ["password"]')
    try:
        yield door.start()
    finally:
        door.kill()
    assert "Traceback" not in door.log


@pytest.fixture
def own_door(tmp_path):
    """A door that is not started yet."""
    door = Door(tmp_path)
    yield door
    door.kill()


@pytest.fixture
def flow(door):
    """Makes a new flow on the shared door from its frontmatter, and returns the name."""
    return lambda frontmatter="": door.flow(f"flow-{os.urandom(6).hex()}", frontmatter)


@pytest.fixture
def until():
    return wait_for
