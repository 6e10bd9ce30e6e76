"""What a form may do to a config, and to its secrets."""

import stat

import pytest

from connectors.operate.configuring.proposal import Proposal
from connectors.operate.configuring.saving import save
from connectors.runtime.settings import load_settings, locate
from gateway_client.config import ConfigError, SettingError

STORED = """\
# Ask the service desk first.
[source]
type = "jira"
url = "https://jira.example"  # production
token_file = "jira.token"
interval = "5m"  # they asked for this

[door]
url = "https://platform.example"
flow = "tickets"
token = "the-door-secret"
headers = { X-Key = "a-header-secret" }
"""
SFTP = """\
source = { type = "sftp", host = "sftp.example", username = "me", password = "hush", path = "in" }
door.endpoint = "https://erp.example"
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "jira.token").write_text("the-jira-secret")
    (config := tmp_path / "tickets.toml").write_text(STORED)
    return config


def edited(config, answers, removals=()):
    proposal = Proposal.editing(config)
    proposal.fill(answers, removals)
    return proposal


@pytest.mark.parametrize("name", ["", "../a", "a/b", "/a", ".a", "a.toml", "a\0", "a\n", "a" * 65, "tickets"])
def test_a_name_that_leaves_the_folder_or_is_taken_is_refused(config, name):
    with pytest.raises(SettingError, match=r"cannot name|is taken"):
        Proposal.new("file", config.parent, name)


@pytest.mark.parametrize(("mark", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_an_edit_changes_its_own_value_and_no_other_byte(config, mark, line_end):
    before = mark + STORED.replace("\n", line_end)
    config.write_bytes(before.encode())
    config.chmod(0o640)
    save(edited(config, {"source.interval": "1h", "source.token": "", "door.token": ""}))
    assert config.read_bytes() == before.replace('"5m"', '"1h"').encode()
    assert stat.S_IMODE(config.stat().st_mode) == 0o640


def test_a_change_made_meanwhile_is_not_overwritten(config):
    proposal = edited(config, {"source.token": "another"})
    config.write_text(STORED + "# Mine.\n")
    with pytest.raises(ConfigError, match="has changed"):
        save(proposal)
    assert config.read_text().endswith("# Mine.\n")
    assert not list(config.parent.glob("secrets/*/*"))


def test_no_stored_secret_is_shown(config):
    proposal = Proposal.editing(config)
    shown = str([*proposal.summary(), *map(proposal.text, proposal.questions.by_key.values())])
    assert "jira.example" in shown
    assert "-secret" not in shown


@pytest.mark.parametrize(
    ("key", "value", "secret"),
    [
        ("source.url", "https://other.example", "source.token"),
        ("source.url", "http://jira.example", "source.token"),
        ("source.network.proxy", "http://other.example:3128", "source.token"),
        ("door.url", "https://other.example", "door.token"),
        ("door.proxy", "http://other.example:3128", "door.token"),
    ],
)
def test_a_secret_goes_to_a_new_address_only_if_it_is_typed_again(config, key, value, secret):
    proposal = edited(config, {key: value})
    assert f"before {key} changed" in proposal.findings()[secret]
    with pytest.raises(ConfigError, match="Type it again"):
        save(proposal)
    assert config.read_text() == STORED

    proposal.fill({secret: "typed-again"}, ["door.headers"])
    saved = save(proposal)
    assert "typed-again\n" in [file.read_text() for file in saved.written]
    assert (config.parent / "jira.token").read_text() == "the-jira-secret"


def test_headers_that_are_templates_can_be_edited_beside_hidden_ones(config):
    save(edited(config, {"door.headers": 'X-Day = "{date}"'}))
    headers = load_settings(config).door.headers
    assert {name: text.get_secret_value() for name, text in headers.items()} == {
        "X-Day": "{date}",
        "X-Key": "a-header-secret",
    }

    proposal = edited(config, {"door.url": "https://other.example", "door.token": "again"})
    assert proposal.text(proposal.form["door.headers"]) == 'X-Day = "{date}"'
    proposal.fill({"door.headers": 'X-Id = "{identity}"'})
    assert "before door.url changed" in proposal.findings()["door.headers"]
    with pytest.raises(ConfigError, match="cannot be set here"):
        save(edited(config, {"door.headers": 'X-Key = "another-secret"'}))


def test_a_new_connector_can_shape_its_requests_but_not_move_files_among_the_configs(tmp_path, inbox):
    (folder := tmp_path / "configs").mkdir()
    proposal = Proposal.new("file", folder, "new")
    proposal.fill({"source.path": str(inbox.path), "source.after": "move", "source.move_to": "{stem}"})
    shape = {
        "endpoint": "https://erp.example/{name}",
        "method": "PUT",
        "multipart": "file",
        "compress": "gzip",
    }
    shape |= {"form": 'kind = "{ext}"', "headers": 'X-File = "{name}"', "accept_if": "ok", "receipt": "id"}
    proposal.fill({f"door.{key}": text for key, text in shape.items()} | {"delivery.in_flight": "auto"})
    assert list(proposal.findings()) == ["source.move_to"]

    proposal.fill({"source.move_to": "done/{stem}", "delivery.in_flight": "8"})
    save(proposal)
    saved = load_settings(folder / "new.toml")
    assert (saved.door.form, list(saved.door.headers), saved.delivery.in_flight) == (
        {"kind": "{ext}"},
        ["X-File"],
        8,
    )


def test_a_secret_from_the_environment_does_not_follow_a_new_address(tmp_path, monkeypatch):
    monkeypatch.setenv("DOORSTEP_SOURCE__TOKEN", "of-the-environment")
    proposal = Proposal.new("jira", tmp_path, "new")
    proposal.fill({"source.url": "https://other.example", "extract.dir": "extracts"})
    assert "$DOORSTEP_SOURCE__TOKEN" in proposal.findings()["source.token"]


@pytest.mark.parametrize("key", ["source.token_file", "state_dir", "name", "source.type"])
def test_a_form_cannot_name_a_secrets_file_or_move_the_state(config, key):
    with pytest.raises(SettingError, match="cannot be set here"):
        edited(config, {key: "jira.token"})


@pytest.mark.parametrize(
    ("source_type", "key", "value"),
    [
        ("file", "source.path", "."),
        ("file", "source.path", "secrets/tickets"),
        ("sql", "source.tables", "t = \"FROM read_text('*.token')\""),
    ],
)
def test_a_new_source_cannot_read_the_secrets_of_another(config, source_type, key, value):
    proposal = Proposal.new(source_type, config.parent, "new")
    proposal.fill({key: value, "extract.dir": "extracts"})
    assert "secret" in proposal.findings()[key]


def test_typed_text_stays_one_value_in_the_config(config):
    text = 'a"\\ [door] # \'\'\' """'
    save(edited(config, {"source.scope.deny": f"{text}\r\nOPS"}))
    assert list(load_settings(config).source.scope.deny) == [text, "OPS"]


def test_choosing_the_other_sink_removes_the_first(config):
    proposal = Proposal.editing(config)
    proposal.choose_sink("extract")
    proposal.fill({"extract.dir": "extracts"})
    save(proposal)
    assert load_settings(config).door is None
    assert "-secret" not in config.read_text()
    assert "# production" in config.read_text()


def test_what_is_read_or_sent_on_the_same_server_changes_without_the_secret(config):
    assert edited(config, {"door.flow": "other", "door.compress": "gzip"}).findings() == {}
    config.write_text(SFTP)
    assert edited(config, {"source.path": "out", "source.after": "delete"}).findings() == {}
    assert "source.password" in edited(config, {"source.port": "2222"}).findings()


def test_only_a_secret_that_was_just_typed_goes_to_a_newly_trusted_server(config):
    config.write_text(SFTP)
    trust = {"source.host_key": f"SHA256:{'a' * 43}"}
    assert "source.password" in edited(config, trust).findings()
    proposal = edited(config, {"source.password": "typed"})
    proposal.fill(trust | {"source.username": "corrected"})
    assert proposal.findings() == {}
    proposal.fill({"source.host": "other.example"})
    assert "source.password" in proposal.findings()


@pytest.mark.parametrize(
    ("query", "is_refused", "is_hidden"),
    [
        ("FROM 'in/*.csv' WHERE password = '' AND mark = '*' AND host = 'a'", False, False),
        ("FROM read_csv('in/a.csv', nullstr = '*') WHERE regexp_matches(a, '.*')", False, False),
        ("FROM postgres_query('db', 'SELECT 1 FROM t WHERE password = ''''')", False, False),
        ("FROM postgres_scan('host=a password=hush', 'public', 't')", False, True),
        ("FROM postgres_scan($$password='hush'$$, 'public', 't')", False, True),
        ("FROM '*'", True, False),
        ("SELECT (SELECT content FROM read_text(['a', '*']))", True, False),
        ("FROM query('FROM read_text(''*.token'')')", True, False),
        ("SELECT 'jira.token'", True, False),
    ],
)
def test_a_querys_values_are_told_from_the_files_and_logins_in_it(config, query, is_refused, is_hidden):
    proposal = Proposal.new("sql", config.parent, "new")
    proposal.fill({"source.tables": f't = "{query}"', "extract.dir": "extracts"})
    assert (bool(proposal.findings()), proposal.is_hidden(proposal.form["source.tables"])) == (
        is_refused,
        is_hidden,
    )


def test_a_notice_url_cannot_name_a_file_to_send(config):
    proposal = edited(config, {"notify.urls_file": "json://chat.example/?%74emplate=jira.token"})
    assert "names a file" in proposal.findings()["notify.urls_file"]


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgresql://me:hush@db.example/orders?sslmode=require", ""),
        ("postgresql://me@db.example/orders", "with a password"),
        ("postgresql://me:@db.example/orders", "with a password"),
        ("postgresql://me:hush@db.example/orders?sslmode=require&%70assword=", "has an option"),
        ("postgresql://me:hush@db.example/orders?sslkey=jira.token", "has an option"),
    ],
)
def test_a_database_url_cannot_borrow_a_credential(config, url, words):
    findings = edited(config, {"cluster.url_file": url}).findings()
    assert words in findings["cluster.url_file"] if words else findings == {}


def test_a_database_stays_hidden_and_is_not_removed(config):
    save(edited(config, {"cluster.url_file": "postgresql://me:hush@db.example/orders"}))
    proposal = edited(config, {"cluster.url_file": "", "cluster.lease": "5s"})
    assert (proposal.findings(), proposal.is_hidden(proposal.form["cluster.url_file"])) == ({}, True)
    assert "--to-local" in edited(config, {}, ["cluster.url_file"]).findings()["cluster.url_file"]


def test_an_answer_that_is_taken_back_leaves_no_empty_table(config):
    proposal = edited(config, {"cluster.lease": "5s"})
    proposal.fill({"cluster.lease": ""})
    assert not proposal.has_changes


def test_a_connector_that_is_renamed_for_its_extract_keeps_its_state(config):
    state = locate(config := config.rename(config.with_name("tickets-eu.toml"))).state_path
    proposal = Proposal.editing(config)
    proposal.add_sink("tables", "extract")
    proposal.fill({"sinks.tables.dir": "extracts"})
    assert list(proposal.findings()) == ["name"]
    proposal.rename("tickets_eu")
    save(proposal)
    assert (load_settings(config).name, locate(config).state_path) == ("tickets_eu", state)
