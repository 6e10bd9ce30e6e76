"""What `make deb` builds, under real systemd: its life on a host, and the notices of its units."""

import json
import shutil
from importlib.metadata import version

import pytest

from rig.commands import toml_text
from rig.deploy.machine import Machine
from rig.deploy.supplies import CHECKOUT, debian, run
from rig.scripted_door import Gate, Reply
from rig.waiting import wait_until
from tests.deploy.units import UPLOADER, Connector, documented

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def package():
    (package,) = (CHECKOUT / "dist").glob(f"doorstep_{version('doorstep')}-1_*.deb")
    return package


@pytest.fixture(scope="module")
def machine(scratch, package):
    with Machine(debian(scratch / "packaged", "dbus", "python3-venv", "systemd")) as machine:
        shutil.copy(package, machine.path("/srv"))
        machine.shell(f"cd /srv\n{documented('From the package')}\n{UPLOADER}")
        yield machine


@pytest.fixture
def hook(start_door):
    """An HTTP receiver of notices."""
    return start_door()


def url_of(hook):
    return f"json://{hook.address}/hush-hook-key"


def told_to(hook, unit):
    unit.configure(notify={"urls_file": unit.set_secret("notify.urls", url_of(hook))})
    return unit


def notices(hook):
    return [json.loads(body)["message"] for body in hook.bodies]


def parked(unit):
    listing = unit.command("parked list", "--json")
    assert listing.returncode == 0, listing.stderr
    return [record["identity"] for record in json.loads(listing.stdout)]


def test_it_is_upgraded_and_removed_with_messages_in_flight_and_parked(
    machine, connector, door, rabbitmq, hook
):
    run(CHECKOUT / "packaging/deb/build", CHECKOUT / "dist/doorstep", machine.path("/srv/next"), "2")
    install_next = "apt-get install --yes /srv/next/doorstep_*.deb"
    queue, never = rabbitmq.new_queue(), Gate()
    files, orders = connector(), connector("doorstep-stomp", source=rabbitmq.source(queue))
    units, stopped = [told_to(hook, files), told_to(hook, orders)], connector()
    door.answer(lambda post: Reply(422, b"no such customer") if post.body.endswith(b"1") else never)
    files.upload("file1", "file2", "file3")
    for name in ("order1", "order2", "order3"):
        rabbitmq.publish(queue, name.encode(), id=name)
    for unit in units:
        unit.systemctl("enable --now")
        unit.wait_for("StatusText", "422 no such customer")
        assert unit.command("park").returncode == 0
    wait_until(lambda: {b"file2", b"order2"} <= {post.body for post in door.posts}, "two posts in flight")
    in_flight = {post.body: post.identity for post in door.posts if post.body.endswith(b"2")}
    before = [(unit["MainPID"], parked(unit)) for unit in units]
    door.answer(202)

    machine.shell(install_next)

    door.wait_for_accepted(4)
    assert machine.shell("dpkg-query --show doorstep").stdout.split()[1] == f"{version('doorstep')}-2"
    for kind in (b"file", b"order"):
        assert [body for body in door.bodies if body.startswith(kind)] == [kind + b"2", kind + b"3"]
    assert in_flight.items() <= {post.body: post.identity for post in door.accepted}.items()
    for unit, (pid, identities) in zip(units, before, strict=True):
        unit.wait_for("StatusText", "idle")
        assert (unit["MainPID"] != pid, len(identities), parked(unit)) == (True, 1, identities)
    assert stopped["ActiveState"] == "inactive"

    machine.shell("apt-get remove --yes doorstep")
    assert [unit["ActiveState"] for unit in units] == ["inactive"] * 2
    machine.shell("dpkg --purge doorstep")
    left = machine.shell(
        "find /usr /lib/ /etc/systemd -name 'doorstep*' ! -name '*.d' ! -name '*.wants'"
    ).stdout
    assert (left, rabbitmq.drain(queue), files.files()) == ("", [], [])

    machine.shell(install_next)
    for unit in units:
        assert unit.start().command("parked replay", "--all").returncode == 0
    door.wait_for_accepted(6)
    assert sorted(door.bodies[4:]) == [b"file1", b"order1"]
    assert notices(hook) == []


def test_it_takes_over_from_the_wheel_by_the_manuals_commands(debian_with_wheels, package, door):
    with Machine(debian_with_wheels("moving")) as machine:
        machine.shell(f"cd /wheels\n{documented('From the wheel')}\n{UPLOADER}")
        shutil.copy(package, machine.path("/srv"))
        unit = Connector(machine, door, "doorstep-file")
        unit.configure(source={"after": "keep"})
        door.answer(lambda post: 422 if post.body == b"b" else 202)
        unit.upload("a", "b")
        unit.systemctl("enable --now")
        unit.wait_for("StatusText", "held")
        assert unit.command("park").returncode == 0
        door.answer(202)

        machine.shell(f"cd /srv\n{documented('From the wheel to the package', 'upgrading')}")

        unit.wait_for("StatusText", "1 parked")
        assert machine.shell(f"readlink /proc/{unit['MainPID']}/exe").stdout.startswith("/usr/lib/doorstep/")
        assert (unit["UnitFileState"], unit.command("parked replay", "--all").returncode) == ("enabled", 0)
        unit.upload("c")
        door.wait_for_accepted(3)
        assert sorted(door.bodies) == [b"a", b"b", b"c"]
        assert "delivered" in unit.command("trace", "a").stdout


def test_it_brings_its_user_and_folders_and_passes_dpkgs_own_check(machine):
    folders = "/etc/doorstep/secrets /var/lib/doorstep /var/spool/doorstep"

    assert machine.shell(f"stat --format=%U {folders}").stdout.split() == ["root", "root", "doorstep"]
    assert machine.shell("dpkg --verify doorstep; find /usr/lib/doorstep ! -type l -perm /022").stdout == ""
    assert version("doorstep") in machine.shell("runuser -u doorstep -- doorstep --version").stdout


def test_a_killed_daemon_causes_one_notice_however_often_it_is_killed(connector, hook):
    unit = told_to(hook, connector("doorstep")).start()

    for restarts in ("1", "2"):
        unit.systemctl("kill --kill-whom=main --signal=KILL")
        unit.wait_for("NRestarts", restarts)
        unit.wait_for("SubState", "running")
    unit.systemctl("reload")
    unit.systemctl("stop")

    (notice,) = notices(hook)
    assert "it was killed (signal, KILL)" in notice
    assert "hush-hook-key" not in json.dumps(unit.journal())


def test_a_refused_credential_causes_one_notice(connector, door, hook):
    unit = told_to(hook, connector()).start()
    door.answer(401)
    unit.upload("a")

    unit.failure()  # ExecStopPost has ended by then.

    (notice,) = notices(hook)
    assert (unit["ExecMainStatus"], "a credential was refused" in notice) == ("77", True)


def test_a_config_that_fails_the_check_before_the_start_causes_one_notice(connector, hook):
    unit = told_to(hook, connector())
    unit.configure(delivery={"inflight": 2})

    unit.systemctl("start", check=False)
    unit.failure()

    (notice,) = notices(hook)
    assert "its config or its state cannot be used" in notice


def test_inherited_secrets_need_only_what_the_manual_says(machine, connector, door, hook, cleanup):
    unit = connector()
    shared = {
        "door": {"token_file": "../secrets/${partner}/token"},
        "notify": {"urls_file": "../secrets/common/notify.urls"},
    }
    machine.write("/etc/doorstep/common/partner.toml", toml_text(shared))
    machine.write("/etc/doorstep/secrets/common/notify.urls", url_of(hook), 0o600)
    unit.config["extends"] = "common/partner.toml"
    unit.configure(vars={"partner": unit.instance}, door={"token_file": None})
    unit.upload("a")
    unit.systemctl("start", check=False)
    assert "notify.urls (Permission denied)" in unit.failure()

    cleanup.callback(machine.shell, "rm -r /etc/systemd/system/doorstep-file@.service.d")
    machine.shell(f"URL={url_of(hook)}\n{documented('Shared secrets')}")
    unit.start()
    assert door.wait_for_accepted()[0].headers["authorization"] == "Bearer first-token"
    unit.systemctl("kill --kill-whom=main --signal=KILL")
    unit.wait_for("NRestarts", "1")

    (notice,) = notices(hook)
    assert "it was killed" in notice


def test_a_unit_sees_no_other_units_secrets(machine, connector):
    first, second = connector().start(), connector().start()

    inside = f"nsenter --mount --target={first['MainPID']} runuser -u doorstep --"
    seen = machine.shell(f"{inside} find /run/credentials /run/doorstep-credentials -type f").stdout

    assert f"/run/doorstep-credentials/secrets_{first.instance}_token" in seen.split()
    assert f"secrets_{second.instance}_token" not in seen
    assert machine.shell("ls -A /run/doorstep-credentials").stdout == ""
