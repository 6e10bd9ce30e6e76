"""The image, built and run with podman."""

import os
import shutil
import time
from contextlib import closing

import pytest

from rig.commands import toml_text
from rig.folders import SERVERS
from rig.ports import HOST, Ports
from rig.scripted_door import Gate
from rig.waiting import wait_until

pytestmark = pytest.mark.timeout(900)

USER = 10001


@pytest.fixture
def token(tmp_path):
    (file := tmp_path / "token").write_text("a-token\n")
    return file


@pytest.fixture
def start(podman, door, inbox, token, tmp_path, cleanup):
    """start(**variables) runs the image as the manual does. A test's containers share their state."""
    (state := tmp_path / "state").mkdir()
    os.chown(state, USER, 0)
    ports = cleanup.enter_context(closing(Ports()))

    def start(*options, mount="/inbox", state_mode="rw", command=(), **variables):
        by_environment = {
            "NAME": "documents",
            "SOURCE__TYPE": "file",
            "SOURCE__PATH": mount,
            "DOOR__URL": door.url,
            "DOOR__FLOW": "documents",
            "DOOR__TOKEN_FILE": "/run/secrets/token",
        }
        listen = {"HTTP__LISTEN": f"{HOST}:{ports.reserve()}"}
        variables = listen | ({} if command else by_environment) | variables
        container = podman.start(
            *("--read-only", "--read-only-tmpfs=false", "--cap-drop=ALL"),
            f"--volume={state}:/var/lib/doorstep:{state_mode}",
            f"--volume={inbox.path}:{mount}:ro",
            f"--volume={token}:/run/secrets/token:ro",
            *(f"--env=DOORSTEP_{name}={value}" for name, value in variables.items()),
            *options,
            command=command,
        )
        return cleanup.enter_context(closing(container))

    return start


def wait_for_log(container, words):
    wait_until(lambda: words in container.log, f"{words!r} in the container's log")


def exit_code(container):
    return int(container.do("wait").stdout)


def test_it_delivers_as_another_user_from_a_read_only_root_by_its_environment_alone(start, door, inbox):
    inbox.put("a.txt", b"hello")

    container = start()

    (post,) = door.wait_for_accepted()
    assert (post.body, post.headers["authorization"]) == (b"hello", "Bearer a-token")
    assert container.exec("id", "-u").stdout.strip() == str(USER)
    assert "Read-only file system" in container.exec("touch", "/tmp/file").stderr
    wait_until(lambda: "idle" in container.exec("doorstep", "status").stdout, "the status to be idle")
    assert "a-token" not in container.log


def test_it_takes_a_queue_by_a_mounted_config(start, door, rabbitmq, tmp_path):
    queue = rabbitmq.new_queue()
    rabbitmq.publish(queue, b"an order", id="order-1")
    door_table = door.settings(token=None, token_file="/run/secrets/token")
    (config := tmp_path / "orders.toml").write_text(
        toml_text({"source": rabbitmq.source(queue), "door": door_table})
    )

    container = start(
        f"--volume={config}:/etc/doorstep/orders.toml:ro", command=("run", "/etc/doorstep/orders.toml")
    )

    assert door.wait_for_accepted()[0].identity == "order-1"
    assert container.exec("doorstep", "status", "/etc/doorstep/orders.toml").returncode == 0
    container.do("stop")
    assert rabbitmq.drain(queue) == []


@pytest.mark.parametrize("server", ["openssh", "samba", "seaweedfs", "pyftpdlib"])
def test_it_takes_a_folder_on_a_server(start, door, adopt, tmp_path_factory, tmp_path, server):
    """As under Docker and Kubernetes, its user has no entry in /etc/passwd, where a library may look."""
    assert SERVERS[server].is_installed()
    place = adopt(SERVERS[server](tmp_path_factory.mktemp(server))).start().new_place()
    place.put("a.txt", b"hello")
    source = place.settings() | {"after": "delete"}
    (configs := tmp_path / "configs").mkdir()
    if "key_file" in source:
        os.chown(shutil.copy(source["key_file"], configs / "partner.key"), USER, 0)
        source["key_file"] = "partner.key"
    door_table = door.settings(token=None, token_file="/run/secrets/token")
    (configs / "partner.toml").write_text(toml_text({"source": source, "door": door_table}))

    container = start(
        "--passwd=false",
        f"--volume={configs}:/etc/doorstep:ro",
        command=("run", "/etc/doorstep/partner.toml", "--once"),
    )

    assert exit_code(container) == 0, container.log
    assert (door.bodies, place.files()) == ([b"hello"], {})


def test_an_idle_one_stops_on_sigterm_before_a_kill_at_two_seconds(start):
    container = start()
    wait_for_log(container, '"started"')

    began = time.monotonic()
    container.do("stop", "--time=2")
    print(f"podman stop took {time.monotonic() - began:.2f} s")

    assert exit_code(container) == 0


def test_a_stop_lets_the_request_in_flight_finish(start, door, inbox):
    door.answer(gate := Gate())
    inbox.put("a.txt", b"hello")
    container = start()
    door.wait_for_posts()

    container.do("kill", "--signal=TERM")
    gate.release()

    assert exit_code(container) == 0
    assert '"delivered"' in container.log


def test_it_is_healthy_in_an_outage_and_unhealthy_when_frozen(start, door, inbox):
    door.answer(503)
    inbox.put("a.txt", b"hello")
    container = start()
    door.wait_for_posts()

    assert container.do("healthcheck", "run", check=False).returncode == 0
    container.do("kill", "--signal=STOP")
    assert container.do("healthcheck", "run", check=False).returncode == 1


def test_the_ledger_and_the_identities_outlive_a_container_and_its_mount_path(start, door, inbox):
    inbox.put("a.txt", b"a")
    first = start(SOURCE__IDENTITY_ROOT="/documents")
    wait_for_log(first, '"delivered"')
    first.close()
    inbox.put("b.txt", b"b")

    start(mount="/elsewhere", SOURCE__IDENTITY_ROOT="/documents")

    names = [post.identity.partition(":")[0] for post in door.wait_for_accepted(2)]
    assert names == ["/documents/a.txt", "/documents/b.txt"]


def test_a_second_container_on_one_state_is_refused(start):
    wait_for_log(start(), '"started"')

    second = start()

    assert exit_code(second) == 78
    assert "holds the state directory" in second.log


def test_a_limit_on_restarts_ends_the_loop_of_a_refused_credential(start, door, inbox):
    door.answer(401)
    inbox.put("a.txt", b"hello")

    container = start("--restart=on-failure:2")

    wait_until(lambda: container.log.count('"event":"exiting"') == 3, "three starts", 120)
    assert exit_code(container) == 77
    assert container["RestartCount"] == "2"
    assert inbox.names() == ["a.txt"]


@pytest.mark.parametrize("spoilt", ["port", "token", "inbox", "state"])
def test_bad_input_gives_one_line_with_the_remedy(start, door, inbox, token, taken_port, spoilt):
    inbox.put("a.txt", b"hello")
    token.chmod(0o600 if spoilt == "token" else 0o644)
    given, cause, remedy = {
        "port": ({"HTTP__LISTEN": taken_port}, "is in use", "choose another port"),
        "token": ({}, "Permission denied", "let this user read the file"),
        "inbox": ({"SOURCE__AFTER": "delete"}, "may not write in /inbox", "Grant that"),
        "state": ({"state_mode": "ro"}, "Cannot use /var/lib/doorstep", "set state_dir"),
    }[spoilt]

    container = start(**given)

    assert exit_code(container) == 78
    (line,) = (line for line in container.log.splitlines() if '"event":"listening"' not in line)
    assert cause in line
    assert remedy in line
    assert (door.posts, inbox.names()) == ([], ["a.txt"])


def test_it_runs_a_folder_of_connectors_and_tells_of_one_that_stops(start, door, start_door, inbox, tmp_path):
    hook, refusing = start_door(), start_door()
    refusing.answer(401)
    inbox.put("a.txt", b"hello")
    (common := tmp_path / "configs/common").mkdir(parents=True)
    (common / "notify.urls").write_text(f"json://{hook.address}/\n")
    shared = {
        "source": {"type": "file", "path": "/inbox"},
        "expect": [{"name": "orders", "by": "0 6 1 1 *", "timezone": "Europe/Prague"}],
        "notify": {"urls_file": "notify.urls"},
    }
    (common / "partner.toml").write_text(toml_text(shared))
    for name, server in (("good", door), ("refused", refusing)):
        door_table = server.settings(token=None, token_file="/run/secrets/token")
        config = {"extends": "common/partner.toml", "door": door_table}
        (common.parent / f"{name}.toml").write_text(toml_text(config))

    container = start(f"--volume={common.parent}:/etc/doorstep:ro", command=("run", "/etc/doorstep"))

    assert door.wait_for_accepted()[0].body == b"hello"
    wait_for_log(container, "connector_ended")
    assert container.do("healthcheck", "run", check=False).returncode == 0
    assert "delivered" in container.exec("doorstep", "trace", "/etc/doorstep/good.toml", "a.txt").stdout
    container.do("stop")
    assert exit_code(container) == 0
    assert [b"a credential was refused" in body for body in hook.bodies] == [True]
    assert (tmp_path / "state/good/parked.db").exists()
