"""`doorstep types`, `doorstep schema`, and the reference that is made from the schema."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from connectors.folders._names import TEMPORARY
from connectors.operate.configuring.source_types import source_types
from connectors.operate.describing.form import form
from connectors.operate.describing.reference import reference
from rig.commands import doorstep

BUNDLED = [
    "bigquery",
    "confluence",
    "file",
    "ftp",
    "gitlab",
    "jira",
    "keboola",
    "s3",
    "sftp",
    "slack",
    "smb",
    "sql",
    "stomp",
]
ROOT = Path(__file__).parents[2]
FILE = 'door.endpoint = "http://erp/in"\nsource.type = "file"\nsource.path = "inbox"\n'
STOMP = 'door.endpoint = "http://erp/in"\nsource.type = "stomp"\nsource.queue = "q"\nsource.brokers = "a:1"\n'
AUDIT = '[sinks.audit]\ntype = "door"\nendpoint = "http://audit/in"\n'


def complaints(schema_text, config_text):
    schema = json.loads(schema_text)
    Draft7Validator.check_schema(schema)
    return [error.message for error in Draft7Validator(schema).iter_errors(tomllib.loads(config_text))]


def test_the_settings_reference_is_up_to_date():
    stale = (
        "docs/reference/settings.md is stale. Run: doorstep schema --markdown > docs/reference/settings.md"
    )
    assert (ROOT / "docs/reference/settings.md").read_text() == reference(BUNDLED) + "\n", stale


def test_the_reference_explains_every_setting_and_names_every_default_exclude():
    page = reference(["file", "stomp", "bigquery", "keboola", "sql"])
    assert not re.findall(r"^.*\|  \|$", page, re.MULTILINE)
    assert page.count("### `[source.tables.NAME]`") == 3
    assert page.count("| `parallel` |") == page.count("## `[extract]`") == 1
    assert all(f"`{glob}`" in page for glob in TEMPORARY)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("file", []), ("stomp", []), ("file", ["file"]), ("stomp", ["stomp"]), ("door", ["--local-door"])],
)
def test_the_schema_accepts_a_shipped_config_with_all_that_it_offers(run, name, arguments):
    schema, shipped = run("schema", *arguments).stdout, (ROOT / f"config/{name}.toml").read_text()
    uncommented = re.sub(r"^# (?!tls = )([a-z_.]+ = )", r"\1", shipped, flags=re.MULTILINE)

    assert uncommented != shipped
    assert complaints(schema, shipped) == complaints(schema, uncommented) == []
    assert "colour" in complaints(schema, f"colour = 1\n{shipped}")[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "valid"),
    [
        (FILE + 'source.include = "*.xml"\nsource.min_age = 0.5\nsource.poll_interval = "2s"', True),
        (FILE + 'source.content_type = { "*.edi" = "application/edifact" }', True),
        (STOMP + 'source.subscribe_headers = { "activemq.exclusive" = true, x-priority = 5 }', True),
        (STOMP + 'source.tls = {}\nhttp.listen = "127.0.0.1:9464"', True),
        (
            FILE + AUDIT + 'when = { name = ["*.a", "*.b"] }\nbuffer = "1GiB"\nin_flight = 8\ntoken = "t"',
            True,
        ),
        (STOMP + AUDIT + 'when = { header.region = "eu-*", "header.kind" = "a" }', True),
        (FILE + 'door.when.name = "*.xml"\ndoor.in_flight = "auto"\nextract.dir = "out"', True),
        (FILE + '[sinks.extract]\ndir = "out"\n[parts]\nsplit = "csv"\nbatch = 500\nunpack = true', True),
        (FILE + AUDIT.replace("sinks.audit", "sinks.extract"), True),
        (FILE + AUDIT + 'dir = "out"', False),
        (FILE + AUDIT.replace('type = "door"', ""), False),
        (FILE + AUDIT.replace('"door"', '"dor"'), False),
        (FILE + '[sinks.extract]\nendpoint = "http://audit/in"', False),
        (FILE + 'parts.split = "yaml"', False),
        (FILE + 'source.queue = "q"', False),
        (FILE + 'source.after = "burn"', False),
        (FILE + "source.min_age = -1", False),
        (FILE + 'door.tls.ca = "ca.pem"', False),
        (FILE + "delivery.in_flight = 0", False),
        (FILE.replace("source.path", "# "), False),
        (FILE.replace('"file"', '"fiel"'), False),
    ],
)
def test_the_schema_agrees_with_the_check(run, here, config, valid):
    (here / "a.toml").write_text(config)
    assert (run("check", "--offline", "a.toml").exit_code == 0) == valid
    assert (complaints(run("schema").stdout, config) == []) == valid


@pytest.mark.slow
def test_a_broken_plugin_breaks_only_its_own_row(with_plugins):
    result = doorstep("types", "--json", env=with_plugins)

    rows = {row["type"]: row["title"] or row["trouble"] for row in json.loads(result.stdout)}
    assert (result.returncode, rows["greeter"], rows["stomp"]) == (0, "Greetings", "STOMP queue")
    causes = {
        "needy": "acme_sdk",
        "broken": "ZeroDivision",
        "quitter": "SystemExit",
        "shapeless": "not fully defined",
    }
    assert [name for name, cause in causes.items() if cause not in rows[name]] == []


@pytest.mark.slow
def test_the_schema_covers_a_plugin_and_leaves_out_the_broken_ones(with_plugins):
    result = doorstep("schema", env=with_plugins)

    config = 'door.endpoint = "http://erp/in"\nsource = { type = "greeter", words = "hi", times = 2 }'
    assert complaints(result.stdout, config) == []
    assert complaints(result.stdout, config.replace("2", '"twice"')) == ["'twice' is not of type 'integer'"]
    assert "acme_sdk" in result.stderr


def test_types_lists_the_bundled_sources(run):
    assert re.search(r"^stomp +STOMP queue$", run("types").stdout, re.MULTILINE)


def test_there_is_no_schema_for_an_unknown_type(run):
    result = run("schema", "stmp")
    assert (result.exit_code, result.stdout, 'Did you mean "stomp"?' in result.stderr) == (78, "", True)


@pytest.mark.slow
def test_the_reference_names_every_key_of_every_source():
    types = [each.type for each in source_types() if not each.trouble]
    text = reference(types)
    names = {setting.name for name in types for setting in form(name).values() if not setting.is_table}
    assert {name for name in names if f"| `{name}` |" not in text} == set()
