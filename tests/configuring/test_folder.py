"""`doorstep check` and `doorstep status` on a folder of configs."""

import json

import pytest

from rig.commands import BIN_DIR, environment
from rig.process import Process

LOCAL_DOOR = 'listen = "127.0.0.1:8080"\nflows_dir = "."\n[[credentials]]\nname = "a"\ntoken = "hush"\n'


@pytest.fixture
def etc(here):
    (here / "etc").mkdir()
    return here / "etc"


@pytest.fixture
def put(etc, door):
    def put(name, more="", url=door.url):
        source = 'source = { type = "file", path = "../inbox" }'
        (etc / name).write_text(f'{source}\ndoor = {{ url = "{url}", flow = "orders" }}\n{more}\n')

    return put


def blocks(result):
    """What is said of each config, by its name."""
    return dict(block.removeprefix("etc/").split("\n", 1) for block in result.stdout.split("\n\n")[:-1])


def names(result):
    return [row["name"] for row in json.loads(result.stdout)]


def test_only_configs_are_read_and_the_local_door_is_no_connector(run, etc, put, door):
    put("b.toml")
    put("a.toml")
    (etc / "platform.toml").write_text(LOCAL_DOOR)
    for litter in (
        "a.toml~",
        "a.toml.bak",
        "a.toml.dpkg-old",
        "#a.toml#",
        ".a.toml.swp",
        "._a.toml",
        "a.token",
    ):
        (etc / litter).write_text("not a config")
    (etc / ".#a.toml").symlink_to("editor@host.123")
    (etc / "old.toml").mkdir()

    checked = run("check", "etc", "etc/a.toml")

    assert (checked.exit_code, list(blocks(checked))) == (0, ["a.toml", "b.toml", "platform.toml"])
    assert "the local door" in blocks(checked)["platform.toml"]
    assert (len(door.probes), checked.stdout.splitlines()[-1]) == (2, "3 of 3 passed.")
    assert names(run("status", "etc", "--json")) == ["a", "b"]


def test_a_broken_config_hides_none_of_the_others(run, etc, put):
    (etc / "a.toml").write_text("[source")
    (etc / "b.toml").symlink_to("gone")
    put("c.toml")

    checked, status = run("check", "etc"), run("status", "etc", "--json")

    assert (checked.exit_code, status.exit_code, names(status)) == (78, 78, ["c"])
    assert "not valid TOML" in blocks(checked)["a.toml"]
    assert "passed   door    flow" in blocks(checked)["c.toml"]
    assert checked.stdout.endswith("1 of 3 passed. Look at a.toml, b.toml.\n")
    assert ["a.toml" in status.stderr, "b.toml" in status.stderr] == [True, True]


@pytest.mark.slow
def test_a_watch_goes_on_beside_a_broken_config_and_sees_a_new_one(etc, put, tmp_path, cleanup):
    (etc / "a.toml").write_text("[source")
    put("b.toml")
    log = tmp_path / "watch.log"
    command = [BIN_DIR / "doorstep", "status", etc, "--watch", "--json"]
    watch = Process(command, log_file=log, env=environment({}))
    cleanup.callback(watch.kill)
    watch.wait_until(lambda: "not valid TOML" in log.read_text(), "the first report")

    put("c.toml")

    assert watch.wait_until(lambda: '"name": "c"' in log.read_text(), "the new connector")


def test_the_exit_code_is_that_of_the_gravest_finding(run, put, door, start_door):
    gone = start_door()
    gone.stop()
    put("a.toml", url=gone.url)
    put("b.toml")
    assert (run("check", "etc", "--offline").exit_code, door.probes) == (0, [])
    assert run("check", "etc").exit_code == 75
    door.answer_probes(401)
    assert run("check", "etc").exit_code == 77


@pytest.mark.parametrize("command", ["check", "status"])
def test_an_empty_folder_is_a_mistake(run, etc, command):
    result = run(command, "etc")
    assert (result.exit_code, "holds no NAME.toml" in result.stderr) == (78, True)


def test_the_local_door_alone_has_no_status(run, etc):
    (etc / "door.toml").write_text(LOCAL_DOOR)
    result = run("status", "etc")
    assert (result.exit_code, "the local door's config" in result.stderr) == (78, True)


@pytest.mark.parametrize(
    ("first", "second"),
    [("", 'name = "a"'), ('state_dir = "state"', 'state_dir = "link"')],
    ids=["name", "link"],
)
def test_two_configs_may_not_share_a_state_directory(run, etc, put, first, second):
    (etc / "link").symlink_to("state")
    put("a.toml", first)
    put("b.toml", second)

    checked, status = run("check", "etc", "--offline"), run("status", "etc", "--json")

    assert (checked.exit_code, status.exit_code, names(status)) == (78, 78, ["a"])
    assert "also the state directory of etc/a.toml" in blocks(checked)["b.toml"]
    assert "also the state directory of etc/a.toml" in status.stderr


@pytest.mark.parametrize(
    ("first", "second", "other"),
    [
        ("127.0.0.1:9464", "localhost:9464", "a.toml"),
        ("0.0.0.0:9464", "127.0.0.1:9464", "a.toml"),
        ("127.0.0.1:9464", "127.0.0.1:8080", "b.toml"),
        ("127.0.0.1:9464", "127.0.0.2:9464", None),
        ("127.0.0.1:0", "127.0.0.1:0", None),
    ],
)
def test_two_configs_may_not_share_a_port(run, etc, put, first, second, other):
    put("a.toml", f'http.listen = "{first}"')
    put("b.toml", f'http.listen = "{second}"')
    (etc / "door.toml").write_text(LOCAL_DOOR)

    result = run("check", "etc", "--offline")

    assert result.exit_code == (78 if other else 0)
    assert (f"etc/{other} listens on port" in result.stdout) == bool(other)
