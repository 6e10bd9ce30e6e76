"""A secret is hidden, and kept with its address, in whichever table its sink is written."""

import tomllib

import pytest

from connectors.operate.configuring.proposal import Proposal
from connectors.operate.configuring.saving import save
from connectors.operate.describing.steps import Step
from connectors.runtime.settings import load_settings
from gateway_client.config import ConfigError, SettingError
from rig.commands import doorstep

CONFIG = """\
[source]
type = "file"
path = "inbox"

[sinks.other]
type = "door"
endpoint = "https://other.example/in"
token = "hush-other"

[TABLE]
type = "door"
endpoint = "https://erp.example/in"
when = { name = "*.xml" }
buffer = "1MiB"
in_flight = 4
"""
SECRETS = {
    "token": 'token = "hush"',
    "token_file": 'token_file = "audit.token"',
    "password": 'username = "me"\npassword = "hush"',
    "headers": 'headers = { X-Key = "hush", X-File = "{name}" }',
    "proxy": 'proxy = "http://me:hush@proxy.example:3128"',
    "oauth2.client_secret": 'oauth2.token_url = "https://login.example/t?code=hush"\n'
    'oauth2.client_id = "me"\noauth2.client_secret = "hush"\noauth2.params = { assertion = "hush" }',
}


@pytest.fixture(params=["door", "sinks.audit"])
def table(request):
    return request.param


@pytest.fixture
def write(tmp_path, table):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "audit.token").write_text("hush")

    def write(lines=""):
        (config := tmp_path / "orders.toml").write_text(CONFIG.replace("TABLE", table) + lines + "\n")
        return config

    return write


def edited(config, answers):
    proposal = Proposal.editing(config)
    proposal.fill(answers)
    return proposal


@pytest.mark.parametrize("key", SECRETS)
def test_a_form_hides_it_and_does_not_let_it_follow_a_new_address(write, table, key):
    config = write(SECRETS[key])
    proposal = Proposal.editing(config)
    shown = str([*proposal.summary(), *map(proposal.text, proposal.questions.by_key.values())])
    assert ("erp.example" in shown, "*.xml" in shown, "hush" in shown) == (True, True, False)
    assert proposal.findings() == proposal.findings(Step.PROBE) == {}

    findings = edited(config, {f"{table}.endpoint": "https://elsewhere.example"}).findings()

    assert f"before {table}.endpoint changed" in findings[f"{table}.{key.removesuffix('_file')}"]
    assert "sinks.other.token" not in findings


def test_a_route_or_a_pace_changes_without_the_secret_and_nothing_else_does(write, table):
    config = write(SECRETS["token"])
    before = config.read_text()
    save(edited(config, {f"{table}.when": 'name = "*.csv"', f"{table}.in_flight": "8", f"{table}.token": ""}))
    assert config.read_text() == before.replace("*.xml", "*.csv").replace("= 4", "= 8")


def test_each_sink_gets_a_private_file_for_a_typed_secret(write, table):
    config = write(SECRETS["token"])
    save(edited(config, {f"{table}.token": "new-one", "sinks.other.token": "new-two"}))
    tokens = {sink.setup.key: sink.setup.settings.secret("token") for sink in load_settings(config).all_sinks}
    assert tokens == {table: "new-one", "sinks.other": "new-two"}
    assert "new-" not in config.read_text()


def test_one_from_the_environment_never_follows(write, table, monkeypatch):
    variable = f"DOORSTEP_{table.replace('.', '__').upper()}__TOKEN"
    monkeypatch.setenv(variable, "hush")
    assert edited(write(), {"sinks.other.when": 'ext = "csv"'}).findings() == {}
    findings = edited(write(), {f"{table}.proxy": "http://elsewhere.example"}).findings()
    assert variable in findings[f"{table}.token"]


def test_a_form_takes_no_plain_header_no_path_to_a_secret_and_no_other_sinks(write, table):
    config = write(SECRETS["token_file"])
    assert (
        "template" in edited(config, {f"{table}.headers": 'X-Key = "typed"'}).findings()[f"{table}.headers"]
    )
    borrowing = edited(config, {"sinks.other.flow_file": "audit.token"})
    assert "holds configs or secrets" in borrowing.findings()["sinks.other.flow_file"]
    for key in ("sinks", "sinks.new.endpoint", "sinks.other.type", "sinks.other.token_file", "extract.dir"):
        with pytest.raises(SettingError, match="cannot be set here"):
            edited(config, {key: "x"})
    with pytest.raises(SettingError, match="cannot replace"):
        Proposal.editing(config).choose_sink("door")


def test_a_sink_of_no_known_type_is_named_and_not_shown(write):
    with pytest.raises(ConfigError, match=r"sinks\.odd\.type") as raised:
        Proposal.editing(write('[sinks.odd]\ntoken = "hush"'))
    assert "hush" not in str(raised.value)


def test_config_show_masks_them_and_names_the_variable(write, table):
    config = write("\n".join(SECRETS[key] for key in ("headers", "proxy", "oauth2.client_secret")))
    env = {"DOORSTEP_SINKS__OTHER__TOKEN": "hush", "DOORSTEP_SINKS__OTHER__ENDPOINT": "http://o/in?key=hush"}

    result = doorstep("config", "show", config, env=env)

    rows = {key: rest for key, *rest in map(str.split, result.stdout.splitlines())}
    assert "hush" not in result.stdout + result.stderr
    assert rows["sinks.other.token"] == ["$DOORSTEP_SINKS__OTHER__TOKEN", '"***"']
    assert rows[f"{table}.headers.X-Key"] == ["file", '"***"']
    assert rows[f"{table}.when.name"] == ["file", '["*.xml"]']
    assert (rows[f"{table}.in_flight"], "sinks.other.in_flight" in rows) == (["file", "4"], False)


def test_under_systemd_the_units_copy_is_read(write, table, tmp_path, monkeypatch):
    (copies := tmp_path / "credentials").mkdir()
    (copies / "secrets_orders_token").write_text("the-copy")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(copies))
    sinks = load_settings(write('token_file = "secrets/orders/token"')).all_sinks
    assert [sink.setup.settings.secret("token") for sink in sinks if sink.setup.key == table] == ["the-copy"]


def test_init_writes_both_short_forms_and_parts_and_takes_no_named_sink(tmp_path):
    (tmp_path / "inbox").mkdir()
    config = tmp_path / "orders.toml"
    given = [
        f"source.path={tmp_path}/inbox",
        "door.endpoint=http://erp/in",
        "extract.dir=out",
        "parts.split=csv",
    ]
    command = ["init", "file", config, *(f"--set={each}" for each in given)]

    refused = doorstep(*command, '--set=sinks={ a = { type = "door", token = "hush" } }')
    assert (refused.returncode, "by hand" in refused.stderr, config.exists()) == (78, True, False)

    assert doorstep(*command).returncode == 0
    written = tomllib.loads(config.read_text())
    assert (list(written["door"]), list(written["extract"])) == (["endpoint"], ["dir"])
    assert written["parts"] == {"split": "csv"}


def test_parts_are_offered_only_for_a_source_of_messages(tmp_path):
    asked = {name: Proposal.new(name, tmp_path, "new").questions.by_key for name in ("file", "jira")}
    assert ("parts.split" in asked["file"], "parts.split" in asked["jira"]) == (True, False)
    assert not [key for key in asked["file"] if key.startswith("sinks")]
