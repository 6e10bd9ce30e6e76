"""config/ and systemd/ must keep up with the code."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from connectors.runtime.errors import ExitCode
from connectors.runtime.settings import load_settings, settings_model
from gateway_client import local_door
from gateway_client.config._explain import known_keys
from rig.commands import BIN_DIR, doorstep, environment
from rig.events import EventLog, matching
from rig.process import Process

ROOT = Path(__file__).parents[2]
COMMENTED_SETTING = re.compile(r"# ([a-z_.]+) = ")
PROGRAMS = ["door", "file", "stomp"]


@pytest.fixture
def config(tmp_path):
    """A copy of config/, with the tokens that door.toml tells its reader to make."""
    made_by_use = shutil.ignore_patterns("*.token", "door-data", "inbox")
    folder = shutil.copytree(ROOT / "config", tmp_path / "config", ignore=made_by_use)
    (folder / "inbox").mkdir()
    shutil.copy(ROOT / "config/inbox/.gitignore", folder / "inbox")
    for name in ("orders", "documents"):
        (folder / f"{name}.token").write_text(f"secret-of-{name}\n")
    return folder


@pytest.fixture
def start(config, cleanup, tmp_path):
    """start(command, file, **env) runs a shipped config, and gives a function that waits for an event."""

    def start(command, file, **env):
        log_file = tmp_path / f"{file}.log"
        log_file.touch()
        events = EventLog(log_file)
        program, *verb = command.split()
        env = environment({"XDG_STATE_HOME": str(tmp_path / "state"), **env})
        process = Process([BIN_DIR / program, *verb, config / file], log_file=log_file, env=env)
        cleanup.callback(process.kill)
        return lambda event: process.wait_until(lambda: matching(events.read(), event, {}), event)[0]

    return start


@pytest.fixture
def door_url(start):
    return start("doorstep door serve", "door.toml", DOORSTEP_LOCAL_DOOR_LISTEN="127.0.0.1:0")("listening")[
        "url"
    ]


def first_body(config, flow):
    assert flow in doorstep("door", "messages", config / "door.toml", "--flow", flow).stdout
    return doorstep("door", "messages", config / "door.toml", "--body", "1").stdout


def test_the_shipped_file_config_delivers_to_the_shipped_door(config, start, door_url):
    (config / "inbox/note.txt").write_text("hello")

    start("doorstep-file", "file.toml", DOORSTEP_DOOR__URL=door_url)("delivered")

    assert first_body(config, "documents") == "hello"


def test_the_shipped_stomp_config_delivers_to_the_shipped_door(rabbitmq, config, start, door_url):
    brokers = f'["{rabbitmq.address}"]'
    wait_for = start(
        "doorstep-stomp", "stomp.toml", DOORSTEP_DOOR__URL=door_url, DOORSTEP_SOURCE__BROKERS=brokers
    )
    wait_for("subscribed")

    with rabbitmq.connect() as client:
        client.request("SEND", {"destination": "/queue/orders", "persistent": "true"}, b"an order")
    wait_for("delivered")

    assert first_body(config, "orders") == "an order"


@pytest.mark.parametrize("source", ["file", "stomp"])
def test_a_daemons_config_points_at_the_shipped_doors_address(config, source):
    listen = local_door.load_settings(config / "door.toml").listen
    assert load_settings(config / f"{source}.toml").door.url == f"http://{listen}"


def commented_settings(path):
    """Each as its dotted key, its line, and the file's text with that line in force."""
    lines = path.read_text().splitlines()
    table, found = "", []
    for number, line in enumerate(lines):
        if line.startswith("["):
            table = f"{line.strip('[]')}."
        elif match := COMMENTED_SETTING.match(line):
            found.append(
                (table + match[1], line, "\n".join([*lines[:number], line[2:], *lines[number + 1 :]]))
            )
    assert found
    return found


def load(program, path):
    return (local_door.load_settings if program == "door" else load_settings)(path)


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_commented_out_setting_is_a_real_one(config, program):
    path = config / f"{program}.toml"
    model = type(load(program, path)) if program == "door" else settings_model(program)
    for key, _, text in commented_settings(path):
        assert key in set(known_keys(model))
        tomllib.loads(text)


@pytest.mark.parametrize("source", ["file", "stomp"])
def test_a_commented_out_setting_shows_its_default_unless_it_names_another(config, source):
    path = config / f"{source}.toml"
    shipped = load_settings(path).model_dump()
    for key, line, text in commented_settings(path):
        if "default:" not in line:
            path.write_text(text)
            assert load_settings(path).model_dump() == shipped, key


def unit_text(program):
    """A template is given the instance that runs the shipped config."""
    [file] = ROOT.glob(f"systemd/doorstep-{program}*.service")
    return file.read_text().replace("%i", program)


def unit(program):
    return dict(re.findall(r"^(\w+)=(.*)$", unit_text(program), re.MULTILINE))


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_units_command_exists_and_a_missing_config_does_not_make_it_restart(program, tmp_path):
    settings = unit(program)
    executable, *verb, config_file = settings["ExecStart"].split()
    assert (ROOT / "config" / Path(config_file).name).exists()

    result = doorstep(*verb, tmp_path / "missing.toml", program=Path(executable).name)

    final = set(map(int, settings["RestartPreventExitStatus"].split()))
    assert final == {result.returncode} | ({ExitCode.CREDENTIAL} if program != "door" else set())


@pytest.mark.parametrize("source", ["file", "stomp"])
def test_the_state_dir_that_a_config_offers_is_the_one_its_unit_may_write(source):
    offered = f'# state_dir = "/var/lib/{unit(source)["StateDirectory"]}"'
    assert offered in (ROOT / f"config/{source}.toml").read_text()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("program", PROGRAMS)
def test_systemd_finds_no_fault_in_a_unit(program, tmp_path):
    file = tmp_path / f"doorstep-{program}.service"
    file.write_text(unit_text(program).replace("/opt/doorstep/bin", str(BIN_DIR)))

    result = subprocess.run(["systemd-analyze", "verify", file], capture_output=True, text=True, timeout=60)

    assert result.returncode == 0, result.stderr
    assert file.name not in result.stderr  # An unknown key is only a warning.
