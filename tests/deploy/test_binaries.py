"""What `make binaries` builds, in a root file system that has no Python and no time zones."""

import shutil

import pytest

from rig.commands import toml_text
from rig.console import Console
from rig.daemon import Daemon
from rig.deploy.supplies import CHECKOUT, debian, run
from rig.folders import SERVERS

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def root(scratch):
    root = debian(scratch / "bare")
    assert not [*root.glob("usr/bin/python*"), *root.glob("usr/lib/**/libpython*")]
    shutil.rmtree(root / "usr/share/zoneinfo", ignore_errors=True)
    shutil.copytree(CHECKOUT / "dist/doorstep", root / "opt/doorstep/bin", symlinks=True)
    return root


@pytest.fixture
def execute(root):
    def execute(program, *arguments):
        options = ["--quiet", "--register=no", "--keep-unit", "--console=pipe", "-D", root]
        return run("systemd-nspawn", *options, f"/opt/doorstep/bin/{program}", *arguments)

    return execute


@pytest.mark.parametrize("transport", ["native", "httpx"])
def test_a_config_that_init_writes_delivers_a_file(root, execute, door, transport):
    (inbox := root / "srv" / transport).mkdir()
    (inbox / "a.txt").write_bytes(b"hello")
    config = f"/root/{transport}.toml"
    settings = [f"source.path=/srv/{transport}", "source.after=delete", f"door.url={door.url}"]
    settings += ["door.flow=documents", f"door.transport={transport}", "http.listen=127.0.0.1:0"]
    execute("doorstep", "init", "file", config, *(f"--set={setting}" for setting in settings))

    execute("doorstep-file", config, "--once")

    assert (door.bodies, list(inbox.iterdir())) == ([b"hello"], [])
    assert "delivered" in execute("doorstep", "trace", config, "a.txt").stdout


def test_a_queue_is_delivered(root, execute, door, rabbitmq):
    queue = rabbitmq.new_queue()
    rabbitmq.publish(queue, b"an order", id="order-1")
    config = {"source": rabbitmq.source(queue), "door": door.settings()}
    (root / "root/orders.toml").write_text(toml_text(config))

    execute("doorstep-stomp", "/root/orders.toml", "--once")

    assert (door.bodies, rabbitmq.drain(queue)) == ([b"an order"], [])


@pytest.mark.parametrize("server", ["openssh", "samba", "seaweedfs", "pyftpdlib"])
def test_a_folder_on_a_server_is_delivered(adopt, tmp_path_factory, tmp_path, door, server):
    """An extra's library is imported late, so only its use shows that all of it was packed."""
    assert SERVERS[server].is_installed()
    place = adopt(SERVERS[server](tmp_path_factory.mktemp(server))).start().new_place()
    place.put("a.txt", b"hello")
    config = {"source": place.settings() | {"after": "delete"}, "door": door.settings()}
    daemon = adopt(Daemon(tmp_path, run_with="doorstep-file", bin_dir=CHECKOUT / "dist/doorstep", **config))

    assert daemon.once() == 0, daemon.log

    assert (door.bodies, place.files()) == ([b"hello"], {})


def test_a_replica_keeps_its_ledger_in_postgresql(root, execute, door, postgres):
    (inbox := root / "srv/shared").mkdir()
    (inbox / "a.txt").write_bytes(b"hello")
    (root / "root/postgres.url").write_text(postgres.new_database().url())
    config = {"source": {"type": "file", "path": "/srv/shared", "min_age": 0}, "door": door.settings()}

    for disk in ("one", "another"):
        own = {"state_dir": disk, "cluster": {"url_file": "postgres.url"}}
        (root / "root/shared.toml").write_text(toml_text(config | own))
        execute("doorstep", "run", "/root/shared.toml", "--once")

    assert door.bodies == [b"hello"]


def test_they_know_time_zones_and_send_notices(root, execute, door, start_door):
    hook = start_door()
    (root / "root/notify.urls").write_text(f"json://{hook.address}/\n")
    config = {
        "source": {"type": "file", "path": "/srv"},
        "door": door.settings(),
        "expect": [{"name": "orders", "by": "0 6 * * *", "timezone": "Europe/Prague"}],
        "notify": {"urls_file": "notify.urls"},
    }
    (root / "root/told.toml").write_text(toml_text(config))

    execute("doorstep", "check", "--offline", "/root/told.toml")
    execute("doorstep", "notify", "/root/told.toml")

    assert [b"a test" in body for body in hook.bodies] == [True]


def test_the_console_has_its_pages_and_styles(tmp_path):
    with Console(tmp_path, bin_dir=CHECKOUT / "dist/doorstep") as console, console.signed_in() as client:
        assert "source.path" in client.post("/add", data={"type": "file", "name": "new"}).text
        assert client.get(f"{console.url}/static/console.css").status_code == 200


def test_they_know_their_types_and_the_meaning_of_each_setting(execute):
    assert (
        execute("doorstep", "schema", "--markdown").stdout
        == (CHECKOUT / "docs/reference/settings.md").read_text()
    )
