"""`doorstep init` with flags."""

import re
import tomllib

import pytest

from connectors.operate.describing.form import form
from connectors.runtime.settings import load_settings
from rig.commands import doorstep


def flags(*settings):
    return [word for setting in settings for word in ("--set", setting)]


DOOR = flags("door.url=http://127.0.0.1:9", "door.flow=orders")
FILE = ["init", "file", *flags("source.path=inbox"), *DOOR]
STOMP = ["init", "stomp", *flags("source.brokers=127.0.0.1:9", "source.queue=/queue/orders"), *DOOR]
TOKEN = ["--secret", "door.token"]


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def test_a_file_config_passes_the_check_and_delivers(run, here, door):
    (here / "inbox/a.txt").write_text("hello")
    settings = flags("source.path=inbox", "source.min_age=0", f"door.url={door.url}", "door.flow=orders")

    result = run("init", "file", "orders.toml", *settings, *TOKEN, input="hush-hush\n")

    assert result.exit_code == 0
    assert "hush" not in result.output + (here / "orders.toml").read_text()
    assert (here / "secrets/orders/token").stat().st_mode & 0o777 == 0o600
    assert run("check", "--offline", "orders.toml").exit_code == 0
    assert doorstep("orders.toml", "--once", program="doorstep-file").returncode == 0
    assert [(post.body, post.headers["authorization"]) for post in door.posts] == [
        (b"hello", "Bearer hush-hush")
    ]


def test_a_stomp_config_delivers(run, rabbitmq, door):
    queue = rabbitmq.new_queue()
    rabbitmq.publish(queue, b"an order")
    source = flags(f"source.brokers={rabbitmq.address}", f"source.queue={queue.destination}")
    rest = flags("source.login=guest", f"door.endpoint={door.url}/in")

    run("init", "stomp", *source, *rest, "--secret", "source.passcode", *TOKEN, input="guest\nhush\n")

    assert doorstep("stomp.toml", "--once", program="doorstep-stomp").returncode == 0
    assert (door.bodies, door.posts[0].headers["authorization"]) == ([b"an order"], "Bearer hush")


def test_a_plugins_config_delivers(here, with_plugins, door):
    settings = flags("source.words=hi", "source.times=2", f"door.endpoint={door.url}/in")
    secrets = ["--secret", "source.token", *TOKEN]

    doorstep("init", "greeter", *settings, *secrets, input="ours\ntheirs\n", env=with_plugins)

    assert "## What to say.\nwords = " in (here / "greeter.toml").read_text()
    assert doorstep("run", "greeter.toml", "--once", env=with_plugins).returncode == 0
    assert (door.bodies, door.posts[0].headers["authorization"]) == ([b"hihi ours"], "Bearer theirs")


@pytest.mark.parametrize("command", [FILE, STOMP], ids=["file", "stomp"])
def test_the_commented_out_defaults_are_the_real_ones(run, here, command):
    run(*command)
    path = here / f"{command[1]}.toml"
    written, before = path.read_text(), load_settings(path).model_dump()

    text, count = re.subn(r"^# ((?!oauth2)\S+ = .+|\[\w+\])$", r"\1", written, flags=re.MULTILINE)
    path.write_text(text)

    assert count > 20
    assert {} not in tomllib.loads(written).values()
    assert load_settings(path).model_dump() == before
    settings = [setting for setting in form(command[1]).values() if setting.part != "extract"]
    assert all(re.search(rf"\b{setting.name}(_file)?\b", written) for setting in settings)


@pytest.mark.parametrize("text", ['a"\n[delivery]\nin_flight = 9 #', "C:\\new\\Ünï 😀", "007", "\x1b[2J\x7f"])
def test_a_value_stays_text(run, here, text):
    assert run(*FILE, *flags(f"source.identity_root={text}")).exit_code == 0
    written = tomllib.loads((here / "file.toml").read_text())
    assert (written["source"]["identity_root"], "delivery" in written) == (text, False)


def test_lists_grow_and_tables_take_entries(run, here):
    run(
        *STOMP,
        *flags("source.brokers=[::1]:9", "source.tls={}", "door.outcomes={}", "door.outcomes.accepted=409"),
        *flags("source.subscribe_headers.activemq.exclusive=true", "source.subscribe_headers.selector=a = 1"),
    )
    settings = load_settings(here / "stomp.toml")
    assert list(map(str, settings.source.brokers)) == ["127.0.0.1:9", "[::1]:9"]
    assert settings.source.subscribe_headers == {"activemq.exclusive": "true", "selector": "a = 1"}
    assert (settings.source.tls is not None, settings.door.outcomes.accepted) == (True, [409])


def test_a_path_means_what_it_meant_in_the_working_directory(run, here):
    (here / "etc").mkdir()
    run(*FILE, "etc/orders.toml", *TOKEN, input="hush")
    settings = load_settings(here / "etc/orders.toml")
    assert (settings.source.path, settings.door.secret("token")) == (here / "inbox", "hush")


@pytest.mark.parametrize("piped", [b"hush", b"hush\r\n", b"\xef\xbb\xbfhush\n", b"\n hush \n\n"])
def test_a_secret_may_be_piped_as_an_editor_saved_it(run, here, piped):
    run(*FILE, *TOKEN, input=piped)
    assert (here / "secrets/file/token").read_text() == "hush\n"


@pytest.mark.parametrize(
    ("arguments", "piped", "words"),
    [
        (["init", "File"], "", 'Did you mean "file"?'),
        (["init", "file"], "", "source.path: is missing"),
        ([*FILE, "inbox"], "", "is a folder"),
        ([*FILE, "nowhere/a.toml"], "", "Create that folder"),
        ([*FILE, *flags("source.aftr=move")], "", 'Did you mean "source.after"?'),
        ([*FILE, *flags("in_flight=2")], "", 'Did you mean "delivery.in_flight"?'),
        ([*FILE, *flags("source.after")], "", "KEY=VALUE"),
        ([*FILE, *flags("source.after=move")], "", "source.move_to: is missing"),
        ([*FILE, *flags("source.type=stomp")], "", "already set"),
        ([*FILE, *flags("delivery.in_flight=many")], "", "whole number"),
        ([*FILE, *flags("source.identity_root=\udcff")], "", "UTF-8"),
        ([*FILE, *flags("door.token=hush")], "", "--secret door.token"),
        ([*FILE, *flags("door.headers.X-Key=hush")], "", "DOORSTEP_DOOR__HEADERS"),
        ([*FILE, *flags('door.oauth2={client_secret="hush"}')], "", "is a table"),
        ([*FILE, "--secret", "door.token=hush"], "", "the key alone"),
        ([*FILE, "--secret", "door.flow"], "hush", "--set door.flow"),
        ([*FILE, *TOKEN], "", "one for each secret"),
        ([*FILE, *TOKEN], "hush\nhush", "one for each secret"),
        ([*FILE, *TOKEN], "hush".encode("utf-16"), "UTF-8"),
        ([*FILE, *TOKEN], "Bearer hush", "the token alone"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(run, here, arguments, piped, words):
    result = run(*arguments, input=piped)
    assert (result.exit_code, files_in(here)) == (78, [])
    assert words in result.stderr
    assert "hush" not in result.output


@pytest.mark.parametrize("existing", ["file.toml", "secrets/file/token"])
def test_a_file_is_replaced_only_with_force_and_a_link_is_not_followed(run, here, existing):
    (here / "precious").write_text("mine")
    (here / existing).parent.mkdir(parents=True, exist_ok=True)
    (here / existing).symlink_to(here / "precious")

    refused = run(*FILE, *TOKEN, input="hush")
    assert (refused.exit_code, files_in(here)) == (78, sorted([existing, "precious"]))
    assert f"{existing} exists" in refused.stderr

    assert run(*FILE, *TOKEN, "--force", input="hush").exit_code == 0
    assert (here / "precious").read_text() == "mine"
    assert (here / "secrets/file/token").stat().st_mode & 0o777 == 0o600
    assert load_settings(here / "file.toml").door.secret("token") == "hush"


def test_a_secret_that_cannot_be_written_leaves_no_config(run, here):
    (here / "secrets").touch()
    result = run(*FILE, *TOKEN, input="hush")
    assert (result.exit_code, files_in(here)) == (78, ["secrets"])
    assert "cannot write secrets/file/token" in result.stderr
