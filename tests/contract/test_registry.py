"""Sources are found by name, wherever they come from."""

import subprocess
import sys

import pytest

from connectors.contract import SettingError, _registry, connector_class, installed_types
from connectors.sources import custom
from rig.commands import doorstep

GREETER = """
from connectors.contract import *

class Greeting(RawItem):
    async def settle_at_source(self):
        print("settled", self.identity)

class Settings(SourceSettings):
    words: str

@register
class Greeter(BaseConnector):
    manifest = Manifest(type="greeter", title="Greeter", config=Settings)

    async def fetch(self, since):
        yield Greeting("greeting-1", len(self.settings.words))

    def normalize(self, raw):
        return Message(raw.identity, self.settings.words.encode())

    async def list_catalog(self):
        return []

    async def check_connection(self):
        return []
"""


@pytest.fixture
def plugins(tmp_path):
    """A folder with an installed distribution that has one sound plugin and two broken ones."""
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info" / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (tmp_path / "acme-1.dist-info" / "entry_points.txt").write_text(
        "[doorstep.connectors]\ngreeter = acme_greeter\nneedy = acme_needy\nbroken = acme_broken\n"
    )
    (tmp_path / "acme_greeter.py").write_text(GREETER)
    (tmp_path / "acme_needy.py").write_text("import acme_sdk")
    (tmp_path / "acme_broken.py").write_text("1 / 0")
    return tmp_path


def run_plugin(source_type, plugins, door):
    config = plugins / "plugin.toml"
    config.write_text(
        f'state_dir = "state"\n'
        f'source = {{type = "{source_type}", words = "hello"}}\ndoor.endpoint = "{door.url}/in"'
    )
    return doorstep("run", config, "--once", env={"PYTHONPATH": str(plugins)})


@pytest.mark.slow
def test_a_plugin_delivers_beside_broken_ones(plugins, door):
    result = run_plugin("greeter", plugins, door)
    assert (result.returncode, result.stdout, door.bodies) == (0, "settled greeting-1\n", [b"hello"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source_type", "words"), [("needy", "needs the module acme_sdk"), ("broken", "ZeroDivisionError")]
)
def test_a_broken_plugin_says_what_is_wrong(source_type, words, plugins, door):
    result = run_plugin(source_type, plugins, door)
    assert (result.returncode, words in result.stderr, "Traceback" in result.stderr) == (78, True, False)


def test_a_module_in_the_custom_folder_is_found_by_its_name(tmp_path, monkeypatch):
    (tmp_path / "greeter.py").write_text(GREETER)
    monkeypatch.setattr(custom.__spec__, "submodule_search_locations", [str(tmp_path)])
    monkeypatch.setattr(custom, "__path__", [str(tmp_path)])
    monkeypatch.setattr(_registry, "_registered", dict(_registry._registered))
    expected = "bigquery confluence file ftp gitlab greeter jira keboola s3 sftp slack smb sql stomp"
    assert installed_types() == expected.split()
    assert connector_class("greeter").manifest.title == "Greeter"


def test_an_unknown_type_suggests_the_nearest():
    with pytest.raises(SettingError, match='Did you mean "stomp"'):
        connector_class("STOMP")


def test_a_daemon_imports_only_the_source_that_it_runs():
    script = (
        "import sys, connectors.cli.daemons, connectors.contract as contract\n"
        "contract.connector_class('file')\n"
        "print(*sorted({'stomp', 'starlette', 'uvicorn', 'connectors.sources.file'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "connectors.sources.file\n"


def test_a_daemon_leaves_out_what_its_logger_would_load_in_vain():
    script = (
        "import sys, connectors.cli.daemons\n"
        "print(*sorted({'click', 'greenlet', 'rich', 'structlog'} & set(sys.modules)))\n"
        "import greenlet, rich"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "structlog\n"
