"""The commands that take a folder in place of a config."""

import asyncio
import json
import os
import signal

from connectors.operate import acting
from rig.commands import doorstep


def states(fleet):
    return {
        each["name"]: each["state"] for each in json.loads(doorstep("status", fleet.configs, "--json").stdout)
    }


def test_a_broken_or_stopped_connector_is_reported_and_the_others_are_acted_on(fleet, add):
    for name in ("acme", "down", "zeta"):
        add(name)
    fleet.start().wait_for("started", times=3)
    os.kill(fleet.pid_of("down"), signal.SIGTERM)
    fleet.wait_for("connector_ended", connector="down")

    for verb in ("reload", "retry"):
        done = doorstep(verb, fleet.configs)
        assert done.returncode == 1
        assert [line.partition(":")[0] for line in done.stdout.splitlines()] == ["acme", "zeta"]
        assert done.stderr.startswith("down: It is not running.")
        assert f"SIGHUP to `doorstep run {fleet.configs}`" in done.stderr

    (broken := fleet.configs / "broken.toml").write_text("[source")
    paused = doorstep("pause", fleet.configs)
    assert (paused.returncode, paused.stdout.count(": Paused.")) == (78, 3)
    assert paused.stderr.startswith("broken: ")
    assert states(fleet) == {"acme": "paused", "down": "stopped", "zeta": "paused"}

    broken.unlink()
    resumed = doorstep("resume", fleet.configs)
    down = "down: It is no longer paused, but no daemon runs. Nothing is sent until one starts."
    assert (resumed.returncode, resumed.stdout) == (0, f"acme: Resumed.\n{down}\nzeta: Resumed.\n")


def test_a_sink_is_paused_in_the_connectors_that_have_it(fleet, add, door):
    add("acme", sinks={"audit": {"type": "door", **door.settings(flow="audit")}})
    add("zeta")
    paused = doorstep("pause", fleet.configs, "--sink", "audit")
    assert paused.returncode == 0, paused.stderr
    assert [path.parent.name for path in fleet.folder.glob("states/*/paused*")] == ["acme"]

    misspelt = doorstep("pause", fleet.configs, "--sink", "adit")
    assert misspelt.returncode == 1
    assert "has a sink named adit" in misspelt.stderr


def test_the_parked_list_of_a_folder_names_each_connector(fleet, add, door):
    door.answer(422)
    for name in ("acme", "zeta"):
        add(name).put(f"{name}.edi", b"x")
    assert doorstep("parked", "list", fleet.configs).stdout == "Nothing is parked.\n"
    fleet.start()
    for name in ("acme", "zeta"):
        fleet.wait_for("refused", connector=name)
        assert doorstep("park", fleet.configs / f"{name}.toml").returncode == 0
    (fleet.configs / "broken.toml").write_text("[source")

    listed = doorstep("parked", "list", fleet.configs, "--json")
    assert listed.returncode == 78
    assert [
        (each["connector"], f"{each['connector']}.edi" in each["identity"])
        for each in json.loads(listed.stdout)
    ] == [("acme", True), ("zeta", True)]
    rows = doorstep("parked", "list", fleet.configs).stdout.splitlines()
    assert [row.split()[0] for row in rows] == ["CONNECTOR", "acme", "zeta"]


def test_a_command_turns_to_a_daemon_that_starts_while_it_reads_the_config(
    make_daemon, inbox, door, monkeypatch
):
    daemon, load_settings = make_daemon(source=inbox.source(), door=door.settings()), acting.load_settings

    def load_while_it_starts(config):
        daemon.start().process.wait_until(acting.state_of(config).holder, "the daemon to hold its state")
        return load_settings(config)

    monkeypatch.setattr(acting, "load_settings", load_while_it_starts)
    assert asyncio.run(acting.act(daemon.config_file, "pause")).startswith("Paused.")
    assert json.loads(daemon.command("status", "--json").stdout)[0]["state"] == "paused"
