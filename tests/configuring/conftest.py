"""Runs `doorstep` in this process, which spares each case an interpreter's start."""

import os

import pytest
from typer.testing import CliRunner

from connectors.cli.main import app

PLUGIN = """
from pydantic import Field, SecretStr
from connectors.contract import *
from gateway_client.config import Section

class Greeting(RawItem):
    async def settle_at_source(self):
        pass

class Audience(Section):
    size: int

class Settings(SourceSettings):
    words: str
    '''What to say.'''
    times: int = 1
    '''How often | to say it.'''
    token: SecretStr | None = None
    token_file: ConfigPath | None = None
    pin: SecretStr | None = None
    database: str = "postgres://greeter:hush-default@db/words?sslkey=hush-key"
    motto: str = Field(default="hush-motto", repr=False)

@register
class Greeter(BaseConnector):
    manifest = Manifest(type="greeter", title="Greetings", config=Settings)

    async def fetch(self, since):
        yield Greeting("greeting-1", 1)

    def normalize(self, raw):
        words = f"{self.settings.words * self.settings.times} {self.settings.secret('token')}"
        return Message(raw.identity, words.encode())

    async def list_catalog(self):
        return []

    async def check_connection(self):
        return []
"""
PLUGINS = {
    "greeter": PLUGIN,
    "speaker": PLUGIN.replace('"greeter"', '"speaker"').replace("times: int = 1", "audience: Audience"),
    "needy": "import acme_sdk",
    "broken": "print('loading'); 1 / 0",
    "quitter": "raise SystemExit(3)",
    "shapeless": PLUGIN.replace('"greeter"', '"shapeless"').replace("words: str", "words: 'Undefined'"),
}


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory, but for an inbox, and an environment without settings."""
    folder = tmp_path / "here"
    (folder / "inbox").mkdir(parents=True)
    monkeypatch.chdir(folder)
    for name in [name for name in os.environ if name.startswith(("DOORSTEP_", "STATE_DIRECTORY"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return folder


@pytest.fixture
def run(here):
    def run(*arguments, **options):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)

    return run


@pytest.fixture
def with_plugins(tmp_path):
    """The environment for a process that has two sound plugins and several broken ones."""
    distribution = tmp_path / "plugins" / "acme-1.dist-info"
    distribution.mkdir(parents=True)
    (distribution / "METADATA").write_text("Name: acme\nVersion: 1\n")
    points = "".join(f"{name} = acme_{name}\n" for name in PLUGINS)
    (distribution / "entry_points.txt").write_text(f"[doorstep.connectors]\n{points}")
    for name, code in PLUGINS.items():
        (distribution.parent / f"acme_{name}.py").write_text(code)
    return {"PYTHONPATH": str(distribution.parent)}
