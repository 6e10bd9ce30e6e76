"""What the tests under real systemd share."""

import itertools
import json
import re

from rig.commands import toml_text
from rig.deploy.machine import Unit
from rig.deploy.supplies import CHECKOUT

NAMES = (f"my-connector{number}" for number in itertools.count(1))
UPLOADER = "groupadd uploads; useradd --groups uploads uploader"


def documented(heading, name="systemd"):
    """The first block of commands under that heading."""
    page = (CHECKOUT / f"docs/operating/{name}.md").read_text()
    return re.search(rf"^##+ {heading}\n.*?```sh\n(.*?)```", page, re.DOTALL | re.MULTILINE)[1]


class Connector(Unit):
    """An instance whose token only root may read, and whose inbox another user writes."""

    def __init__(self, machine, door, template, **config):
        self.instance = next(NAMES)
        super().__init__(machine, f"{template}@{self.instance}")
        self.config_file = f"/etc/doorstep/{self.instance}.toml"
        self.state = f"/var/lib/doorstep/{self.instance}"
        self.inbox = f"/srv/{self.instance}"
        self.config = {
            "source": {"type": "file", "path": self.inbox, "after": "delete", "poll_interval": "100ms"},
            "door": door.settings(token=None, token_file=self.set_secret("token", "first-token")),
            "delivery": {"retry_initial": "100ms", "retry_max": "500ms"},
            **config,
        }
        self.configure()
        machine.shell(f"install -d -m 2770 -g uploads {self.inbox}")
        self.drop_in("inbox", f"[Service]\nSupplementaryGroups=uploads\nReadWritePaths={self.inbox}\n")

    def set_secret(self, name, value):
        path = f"secrets/{self.instance}/{name}"
        self.machine.write(f"/etc/doorstep/{path}", f"{value}\n", 0o600)
        return path

    def configure(self, **tables):
        for name, table in tables.items():
            self.config[name] = self.config.get(name, {}) | table
        self.machine.write(self.config_file, toml_text(self.config))

    def start(self):
        self.systemctl("start")
        return self

    def upload(self, *names):
        for name in names:
            upload(self.machine, f"{self.inbox}/{name}", name)

    def files(self):
        return sorted(file.name for file in self.machine.path(self.inbox).iterdir())

    def command(self, verb, *arguments):
        return self.machine.shell(" ".join(["doorstep", verb, self.config_file, *arguments]), check=False)

    def events(self, name):
        entries = [entry for entry in self.journal() if entry["MESSAGE"].startswith("{")]
        events = [json.loads(entry["MESSAGE"]) | {"priority": entry["PRIORITY"]} for entry in entries]
        return [event for event in events if event["event"] == name]

    def failure(self):
        """Waits for it to fail for good, and gives what `systemctl status` then shows."""
        # A unit that will be restarted is "activating" meanwhile, and never "failed".
        self.wait_for("ActiveState", "failed")
        assert self["NRestarts"] == "0"
        self.journal()
        status = self.systemctl("status", check=False).stdout
        assert "Traceback" not in status
        return status


def upload(machine, path, body):
    machine.shell(f"runuser -u uploader -- sh -c 'umask 027; printf {body} > {path}'")
