"""The units under real systemd, installed by the commands in docs/operating/systemd.md."""

import json
import re
import shutil
from contextlib import closing

import pytest

from rig.apis import JiraDataCenter
from rig.deploy.machine import Machine, Unit
from rig.deploy.supplies import CHECKOUT
from rig.ports import HOST, Ports
from rig.scripted_door import Gate, Reply
from rig.waiting import wait_until
from tests.deploy.units import UPLOADER, documented, upload

pytestmark = pytest.mark.timeout(900)

ERROR, WARNING, INFO = "3", "4", "6"


@pytest.fixture(scope="module")
def machine(debian_with_wheels):
    with Machine(debian_with_wheels("machine")) as machine:
        machine.shell(f"cd /wheels\n{documented('From the wheel')}")
        machine.shell(UPLOADER)
        yield machine


def test_the_manuals_connector_moves_another_users_file_to_the_manuals_door(machine):
    with closing(Ports()) as ports:
        address = f"{HOST}:{ports.reserve()}"
        script = "\n".join(["TOKEN=a-token", documented("The local door"), documented("Add a connector")])
        machine.shell(
            script.replace("127.0.0.1:8080", address).replace(
                "https://platform.example.com", f"http://{address}"
            )
        )
        units = [Unit(machine, name) for name in ("doorstep-door", "doorstep-file@documents")]

        upload(machine, "/srv/uploads/new/scan.txt", "hello")
        wait_until(machine.path("/srv/uploads/sent/scan.txt").exists, "the file to be moved")

        assert machine.shell("doorstep door messages /etc/doorstep/door.toml --body 1").stdout == "hello"
        assert not list(machine.path("/srv/uploads/new").iterdir())
        assert not units[1].systemctl("status").stdout.count("unavailable")
        for verb, state in (("stop", "inactive"), ("start", "active"), ("stop", "inactive")):
            machine.shell(f"systemctl {verb} doorstep.target")
            for unit in units:
                wait_until(lambda: unit["ActiveState"] == state, f"{unit.name} to be {state}")  # noqa: B023
                assert unit["Result"] == "success"


@pytest.mark.parametrize("template", ["doorstep-file", "doorstep"])
def test_another_users_files_are_delivered_and_deleted(connector, door, template):
    unit = connector(template).start()
    unit.upload("a", "b")

    unit.wait_for("StatusText", "idle (2 delivered)")

    assert door.bodies == [b"a", b"b"]
    assert door.posts[0].headers["authorization"] == "Bearer first-token"
    assert unit.files() == []


def test_an_api_source_runs_hardened_and_shares_its_budget(machine, connector, door, cleanup):
    site = cleanup.enter_context(JiraDataCenter())
    site.add("*an order*")
    unit = connector("doorstep", source=site.settings()).start()

    assert json.loads(door.wait_for_accepted()[0].body)["body"] == "**an order**"
    assert "doorstep-" in machine.shell("ls /dev/shm").stdout
    assert not unit.events("budget_unshared")


def test_the_manuals_extract_is_kept_by_a_hardened_unit_and_read_by_another_user(machine):
    machine.write("/srv/orders/north.csv", "id,total\n1,5\n2,7\n")
    machine.shell(f"cd /wheels\n{documented('Keep an extract')}")
    query = (
        "doorstep extracts query /var/spool/doorstep/extracts 'SELECT sum(total) FROM orders' --format csv"
    )

    answer = wait_until(
        lambda: machine.shell(f"runuser -u uploader -- {query}", check=False).stdout, "a table"
    )

    assert answer.split()[-1] == "12"
    machine.shell("systemctl disable --now doorstep@shop")


def test_a_connector_with_no_folder_of_secrets_starts(machine, connector, door):
    unit = connector()
    unit.configure(door={"token_file": None})
    machine.shell(f"rm -r /etc/doorstep/secrets/{unit.instance}")
    unit.upload("a")

    unit.start()

    assert door.wait_for_accepted()[0].body == b"a"


def test_a_queue_is_delivered_and_a_refused_login_is_not_restarted(start_rabbitmq, connector, door):
    broker = start_rabbitmq(login=("reader", "right-passcode"))
    queue = broker.new_queue()
    broker.publish(queue, b"an order", id="order-1")
    unit = connector("doorstep-stomp", source=broker.source(queue, passcode=None))
    unit.configure(source={"passcode_file": unit.set_secret("passcode", "wrong-passcode")})

    unit.systemctl("start", check=False)
    assert "source.passcode_file" in unit.failure()
    assert unit["ExecMainStatus"] == "77"

    unit.set_secret("passcode", "right-passcode")
    unit.start().wait_for("StatusText", "1 delivered")
    unit.systemctl("stop")
    assert door.bodies == [b"an order"]
    assert broker.drain(queue) == []


def test_a_broker_that_is_down_does_not_hold_up_the_start(connector, start_door):
    nobody = start_door()
    nobody.stop()
    unit = connector(
        "doorstep-stomp", source={"type": "stomp", "brokers": nobody.address, "queue": "/queue/a"}
    )

    unit.start().wait_for("StatusText", "source unavailable")


def test_a_401_leaves_the_unit_failed_and_a_new_token_needs_the_restart_that_it_asks_for(connector, door):
    unit = connector().start()
    door.answer(lambda post: 202 if post.headers["authorization"] == "Bearer second-token" else 401)
    unit.set_secret("token", "second-token")
    unit.upload("a")

    status = unit.failure()

    assert unit["ExecMainStatus"] == "77"
    assert "door.token_file, then restart the unit" in unit["StatusText"]
    assert "first-token" not in status
    assert [event["priority"] for event in unit.events("exiting")] == [ERROR]
    assert (len(door.posts), unit.files()) == (1, ["a"])
    unit.start()
    assert door.wait_for_accepted()[0].body == b"a"


@pytest.mark.parametrize(("signal", "result"), [("KILL", "signal"), ("STOP", "watchdog")])
def test_a_killed_or_frozen_daemon_is_restarted_with_nothing_lost(connector, door, signal, result):
    unit = connector()
    unit.drop_in("sooner", "[Service]\nWatchdogSec=8\n")
    door.answer(202, Gate(), 202)
    unit.upload("a", "b", "c")
    unit.start()
    in_flight = door.wait_for_posts(2)[1]

    unit.systemctl(f"kill --signal={signal}")

    door.wait_for_accepted(3, timeout=90)
    assert door.bodies == [b"a", b"b", b"c"]
    assert door.accepted[1].identity == in_flight.identity
    assert unit["NRestarts"] == "1"
    assert [entry["UNIT_RESULT"] for entry in unit.journal() if "UNIT_RESULT" in entry] == [result]


@pytest.mark.parametrize("code", [1, 75])
def test_a_crash_and_a_full_disk_are_restarted(connector, code):
    unit = connector()
    unit.drop_in("fail", f"[Service]\nExecStart=\nExecStart=/bin/sh -c 'exit {code}'\nRestartSec=1\n")

    unit.systemctl("start --no-block")

    wait_until(lambda: int(unit["NRestarts"]), "a restart")


def test_a_door_outage_shows_in_the_status_and_the_journal_and_does_not_trip_the_watchdog(connector, door):
    watchdog = 8
    unit = connector()
    unit.drop_in("sooner", f"[Service]\nWatchdogSec={watchdog}\n")
    door.answer(503)
    unit.upload("a")
    pid = unit.start()["MainPID"]

    first = door.wait_for_posts()[0]
    wait_until(
        lambda: door.posts[-1].time - first.time > 2 * watchdog, "the outage to outlast the watchdog", 90
    )

    assert unit["StatusText"].startswith("door unavailable")
    assert "door unavailable" in unit.command("status").stdout
    door.answer(202)
    unit.wait_for("StatusText", "1 delivered")
    assert (unit["MainPID"], unit["NRestarts"]) == (pid, "0")
    assert {event["priority"] for event in unit.events("unavailable")} == {WARNING}
    assert {event["priority"] for event in unit.events("delivered")} == {INFO}


def test_a_reload_applies_a_good_config_and_fails_on_a_wrong_one(connector, door):
    unit = connector().start()
    pid = unit["MainPID"]

    unit.configure(door={"flow": "invoices"})
    unit.systemctl("reload")
    wait_until(lambda: len(unit.events("started")) == 2, "the new config to start")
    unit.configure(door={"flow": "other", "flwo": "typo"})
    refused = unit.systemctl("reload", check=False)
    unit.upload("a")

    assert refused.returncode != 0
    assert door.wait_for_accepted()[0].path == "/queues/invoices"
    assert any("door.flwo" in entry["MESSAGE"] for entry in unit.journal())
    assert (unit["ActiveState"], unit["MainPID"]) == ("active", pid)


def wrong_key(unit, _):
    unit.configure(delivery={"inflight": 2})
    return "delivery.inflight", "in_flight"


def port_in_use(unit, address):
    unit.configure(http={"listen": address})
    return f"{address} is in use", "choose another port"


def unreadable_token(unit, _):
    unit.machine.write("/etc/doorstep/private.token", "a-token", 0o600)
    unit.configure(door={"token_file": "private.token"})
    return "private.token (Permission denied)", "let this user read the file"


def missing_token(unit, _):
    unit.configure(door={"token_file": f"secrets/{unit.instance}/other"})
    return f"{unit.instance}/other (No such file or directory)", "Correct the path"


def read_only_inbox(unit, _):
    unit.drop_in("inbox", "[Service]\nSupplementaryGroups=uploads\n")
    return f"may not write in {unit.inbox}", "ReadWritePaths="


def read_only_state(unit, _):
    unit.config["state_dir"] = "/var/lib/elsewhere"
    unit.configure()
    return "Cannot use /var/lib/elsewhere", "set state_dir"


@pytest.mark.parametrize(
    "spoil", [wrong_key, port_in_use, unreadable_token, missing_token, read_only_inbox, read_only_state]
)
def test_bad_input_fails_the_start_for_good_with_the_remedy_in_its_status(connector, door, taken_port, spoil):
    unit = connector()
    unit.upload("a")
    cause, remedy = spoil(unit, taken_port)

    assert unit.systemctl("start", check=False).returncode != 0

    assert any(cause in line and remedy in line for line in unit.failure().splitlines())
    assert (door.posts, unit.files()) == ([], ["a"])


def test_a_root_shell_acts_on_the_running_units_own_state(connector, door):
    unit = connector()
    door.answer(lambda post: Reply(422, b"no such customer") if post.body == b"a" else 202)
    unit.upload("a", "b")
    unit.start().wait_for("StatusText", "422 no such customer")

    status, check, once = unit.command("status"), unit.command("check"), unit.command("run", "--once")
    parked = unit.command("park")

    assert (status.returncode, "no such customer" in status.stdout) == (2, True)
    assert (check.returncode, unit.state in check.stdout) == (0, True)
    assert door.probes[-1].headers["authorization"] == "Bearer first-token"
    assert once.returncode == 78
    assert f"(pid {unit['MainPID']}) holds the state directory {unit.state}" in once.stderr
    assert parked.returncode == 0, parked.stderr
    unit.wait_for("StatusText", "1 delivered, 1 parked")
    unit.systemctl("restart")
    assert "1 parked" in unit["StatusText"]


def test_what_root_does_while_the_unit_is_stopped_holds_and_stays_usable(machine, connector, door):
    unit = connector()
    unit.configure(source={"after": "keep"})
    unit.upload("skipped")
    assert unit.command("skip", "--before", "2999-01-01").returncode == 0  # before the state exists
    door.answer(422)
    unit.upload("refused")
    unit.start().wait_for("StatusText", "held")
    unit.systemctl("stop")

    codes = [unit.command(verb).returncode for verb in ("pause", "status", "check")]

    assert codes == [0, 2, 0]
    assert machine.shell(f"find {unit.state} ! -user doorstep").stdout == ""
    door.answer(202)
    unit.upload("new")
    unit.start().wait_for("StatusText", "paused")
    assert unit.command("resume").returncode == 0
    unit.wait_for("StatusText", "idle (2 delivered")
    assert door.bodies == [b"refused", b"new"]


@pytest.mark.parametrize("unit", ["doorstep@a", "doorstep-file@a", "doorstep-stomp@a", "doorstep-door"])
def test_systemd_rates_the_exposure_at_most_2(machine, unit):
    rating = machine.shell(f"systemd-analyze security {unit}.service").stdout.splitlines()[-1]
    print(rating)

    assert float(re.search(r"Overall exposure level for \S+: ([\d.]+)", rating)[1]) <= 2.0


def test_the_frozen_executables_run_under_the_units_that_they_write(machine, connector, door):
    shutil.copytree(CHECKOUT / "dist/doorstep", machine.path("/opt/frozen 100%"), symlinks=True)
    machine.shell("'/opt/frozen 100%/doorstep' units --output /root/units")
    machine.shell("cp /root/units/doorstep-file@.service /etc/systemd/system/frozen@.service")
    unit = connector("frozen").start()
    unit.upload("a")

    assert door.wait_for_accepted()[0].body == b"a"
    assert machine.shell(f"readlink /proc/{unit['MainPID']}/exe").stdout == "/opt/frozen 100%/doorstep-file\n"
