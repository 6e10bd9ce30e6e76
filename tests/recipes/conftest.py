"""Runs a page of docs/recipes: its config and its commands, with only hosts, paths and secrets replaced."""

import json
import re
import shlex
from pathlib import Path

import pytest

from rig.commands import BIN_DIR, doorstep, environment
from rig.events import EventLog, matching
from rig.process import Process
from rig.service import Service
from rig.waiting import wait_until
from tests.folders.conftest import start_server  # noqa: F401

RECIPES = Path(__file__).parents[2] / "docs/recipes"


class Recipe(Service):
    """A machine with the page's config. As a service, it is the page's daemon."""

    def __init__(self, folder, page, replacements, files, env):
        super().__init__(folder, page)
        self.page = (RECIPES / f"{page}.md").read_text()
        [(self.config_name, config)] = re.findall(r"```toml\n# (\S+)\n(.*?)```", self.page, re.DOTALL)
        for example, real in replacements.items():
            assert example in config
            config = config.replace(example, str(real))
        assert "example.com" not in config
        for name, text in {self.config_name: config, **files}.items():
            (self.folder / name).write_text(text)
        self.env = {"XDG_STATE_HOME": str(self.folder / "state"), **env}
        self.daemon_env = {}

    def run(self, command, exit_code=0):
        """Runs a command that the page has, and gives what it printed."""
        assert command in self.page
        result = doorstep(*shlex.split(command)[1:], cwd=self.folder, env=self.env)
        assert result.returncode == exit_code, result.stdout + result.stderr
        return result.stdout + result.stderr

    def shown(self, beginning):
        """The lines of the page's sample output that begins so, less a command and gaps."""
        [block] = re.findall(rf"```(?:console|text)\n({re.escape(beginning)}.*?)```", self.page, re.DOTALL)
        return [line for line in block.splitlines() if not line.startswith(("$", "…"))]

    def prints_as_shown(self, command):
        return set(self.shown(f"$ {command}")) <= {line.strip() for line in self.run(command).splitlines()}

    def wait_for(self, event, times=1, **fields):
        self.process.wait_until(lambda: len(matching(self._events.read(), event, fields)) >= times, event)

    def wait_for_state(self, state):
        def state_now():
            status = doorstep("status", self.config_name, "--json", cwd=self.folder, env=self.env)
            return json.loads(status.stdout)[0]["state"]

        wait_until(lambda: state_now() == state, f"the state {state}")

    def _launch(self):
        assert f"doorstep run {self.config_name}" in self.page
        self._events = EventLog(self.log_file)
        argv = [BIN_DIR / "doorstep", "run", self.config_name]
        return Process(argv, log_file=self.log_file, env=environment(self.env | self.daemon_env))


@pytest.fixture
def follow(adopt, tmp_path):
    """follow(page, replacements, files) writes the page's config, and the files that go beside it."""

    def follow(page, replacements, files, machine="machine", env=None):
        return adopt(Recipe(tmp_path / machine, page, replacements, files, env or {}))

    return follow
