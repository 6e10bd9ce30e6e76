"""`doorstep run FOLDER`."""

import json
import os
import signal

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from rig.commands import doorstep
from rig.inbox import Inbox
from rig.waiting import wait_until


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_each_has_its_own_fate_and_one_listener_shows_them_all(fleet, add, door, start_door):
    denying = start_door()
    denying.answer(401)
    good = add("good")
    add("denied", door=denying.settings()).put("a", b"a")
    add("circle", extends="circle.toml")
    add("zone", expect=[{"name": "a", "every": "1h", "timezone": "Mars"}])
    fleet.arguments = ["--listen", "127.0.0.1:0"]
    url = fleet.start().wait_for("listening")["url"]
    codes = {
        name: fleet.wait_for("connector_ended", connector=name)["exit_code"]
        for name in ("denied", "circle", "zone")
    }
    assert codes == {"denied": 77, "circle": 78, "zone": 78}
    assert "zone.toml: expect[0].timezone: " in fleet.wait_for("exiting", connector="zone")["detail"]

    good.put("b", b"b")
    fleet.wait_for("delivered", connector="good")

    def get(path):
        return httpx.get(url + path, trust_env=False, timeout=30)

    families = list(text_string_to_metric_families(get("/metrics").text))
    assert len({family.name for family in families}) == len(families)
    samples = {
        (s.name, s.labels["connector"], s.labels.get("outcome")): s.value for f in families for s in f.samples
    }
    assert [samples["doorstep_up", name, None] for name in ("good", *codes)] == [1, 0, 0, 0]
    assert samples["doorstep_attempts_total", "good", "accepted"] == 1
    assert samples["process_resident_memory_bytes", "good", None] > 0
    assert (get("/healthz").status_code, get("/readyz").status_code) == (200, 503)
    assert "denied: stopped" in get("/readyz").text
    assert len(fleet.events("forked")) == 4
    assert fleet.stop() == 0
    assert fleet.events("stopped", connector="good", exit_code=0)


@pytest.mark.slow
def test_sighup_starts_reloads_and_stops_as_the_files_have_changed(fleet, add, door):
    (fleet.configs / "common").mkdir()
    (shared := fleet.configs / "common/pace.toml").write_text("door.headers.X-Version = '1'")
    extending = add("extending", extends="common/pace.toml")
    for name in ("same", "removed", "mended", "broken"):
        add(name, **({"nonsense": 1} if name == "mended" else {}))
    fleet.start().wait_for("started", times=4)
    fleet.wait_for("connector_ended", connector="mended")

    shared.write_text("door.headers.X-Version = '2'")
    (fleet.configs / "removed.toml").unlink()
    add("mended")
    add("new")
    add("broken", nonsense=1)
    fleet.signal(signal.SIGHUP)

    for name in ("mended", "new"):
        fleet.wait_for("started", connector=name)
    fleet.wait_for("started", connector="extending", times=2)
    fleet.wait_for("stopped", connector="removed")
    fleet.wait_for("reload_refused", connector="broken")
    extending.put("a", b"a")
    assert door.wait_for_accepted()[0].headers["x-version"] == "2"
    assert not fleet.events("stopped", connector="same") + fleet.events("stopped", connector="broken")


@pytest.mark.slow
def test_one_that_is_killed_is_told_of_and_started_again(fleet, add, door, hook):
    inbox = add("acme", notify=hook.settings())
    fleet.start().wait_for("started")
    os.kill(fleet.pid_of("acme"), signal.SIGKILL)

    assert "killed by signal 9" in hook.wait_for()[0]["message"]
    inbox.put("a", b"a")
    door.wait_for_accepted()
    assert hook.wait_for(2)[1]["title"].endswith("no longer stopped")


@pytest.mark.slow
def test_one_that_hangs_is_killed_and_started_again(fleet, add):
    add("acme")
    fleet.start().wait_for("started")
    os.kill(fleet.pid_of("acme"), signal.SIGSTOP)
    assert "hung" in fleet.wait_for("connector_ended", timeout=100)["detail"]
    fleet.wait_for("started", times=2)


def test_no_child_outlives_a_supervisor_that_is_killed(fleet, add):
    add("acme")
    fleet.arguments = ["--listen", "127.0.0.1:0"]
    fleet.start().wait_for("started")
    children = [child.pid for child in psutil.Process(fleet.process.pid).children()]
    assert len(children) == 2
    os.kill(fleet.process.pid, signal.SIGKILL)
    wait_until(lambda: all(map(is_gone, children)), "the children to end")


def test_once_runs_them_all_and_exits_with_the_worst_code(fleet, add, door):
    for name in ("a", "b"):
        add(name).put(name, name.encode())
    fleet.arguments = ["--once"]
    assert fleet.start().wait() == 0
    assert sorted(door.bodies) == [b"a", b"b"]
    add("c", nonsense=1)
    assert fleet.start().wait() == 78


def test_in_a_container_each_gets_a_state_below_the_volume(fleet, add, tmp_path):
    (volume := tmp_path / "volume").mkdir()
    fleet.env = {"STATE_DIRECTORY": str(volume), "DOORSTEP_HTTP__LISTEN": "127.0.0.1:0"}
    for name in ("a", "b"):
        add(name, state_dir=None)
    fleet.start().wait_for("started", times=2)

    status = doorstep("status", fleet.configs, "--json", env=fleet.env)

    assert [each["state"] for each in json.loads(status.stdout)] == ["idle", "idle"]
    assert len(fleet.events("listening")) == 1
    assert (volume / "b" / "parked.db").exists()


def test_a_volume_that_holds_one_connectors_state_is_not_abandoned(fleet, add, tmp_path):
    (tmp_path / "parked.db").touch()
    add("a", state_dir=None)
    fleet.env = {"STATE_DIRECTORY": str(tmp_path)}
    assert fleet.start().wait() == 78
    assert "holds the state of a single connector" in fleet.log


def test_two_configs_with_one_state_are_both_refused(fleet, add):
    for name in ("acme", "zeta"):
        add(name, state_dir="../states/shared")
    add("other")
    fleet.start().wait_for("started", connector="other")
    assert "also the state directory of" in fleet.wait_for("connector_ended", times=2)["detail"]
    assert len(fleet.events("forked")) == 1


def test_a_second_supervisor_leaves_the_folder_to_the_first(fleet, add):
    add("acme")
    fleet.start().wait_for("started")
    second = doorstep("run", fleet.configs)
    assert (second.returncode, "Another `doorstep run` has" in second.stderr) == (78, True)


def test_messages_that_a_renamed_config_leaves_behind_are_named(fleet, add, door):
    door.answer(422)
    add("a", delivery={"park_after": 1}).put("order", b"order")
    fleet.start().wait_for("parked")
    (fleet.configs / "a.toml").unlink()
    add("acme")
    fleet.signal(signal.SIGHUP)
    assert "states/a holds 1 undelivered" in fleet.wait_for("messages_left_behind")["detail"]
    fleet.stop()
    fleet.start().wait_for("messages_left_behind")


def test_sighup_tries_a_refused_reload_again(fleet, add, door, tmp_path):
    source = add("acme").source(after="delete", path=str(tmp_path / "mount"))
    fleet.start().wait_for("started")
    add("acme", source=source)
    fleet.signal(signal.SIGHUP)
    fleet.wait_for("reload_refused")

    Inbox(tmp_path / "mount").put("order", b"order")
    fleet.signal(signal.SIGHUP)
    door.wait_for_accepted()


@pytest.mark.slow
def test_a_stop_is_told_though_the_config_is_unreadable_and_the_receiver_was_away(fleet, add, hook):
    add("acme", notify=hook.settings())
    fleet.start().wait_for("started")
    (fleet.configs / "acme.toml").write_text("in_flight = two")
    hook.door.answer(500, 500, 202)
    os.kill(fleet.pid_of("acme"), signal.SIGKILL)
    assert "its config or its state cannot be used" in hook.wait_for()[0]["message"]


def test_a_dry_run_goes_on_past_a_wrong_config(fleet, add):
    add("a", nonsense=1)
    add("b").put("order.xml", b"order")
    shown = doorstep("run", fleet.configs, "--dry-run")
    assert (shown.returncode, "order.xml (5 bytes)" in shown.stdout) == (78, True)
