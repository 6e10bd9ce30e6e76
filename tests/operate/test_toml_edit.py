"""An edit changes the lines of its own values, and no others."""

import random
import tomllib

import pytest

from connectors.operate.configuring.toml_edit import changed, edited

CONFIG = '''\
# Ask the warehouse first.
[source]
type = "sql"
## Which CA.
# tls.ca_file =
tls.verify = true  # always

include = [
  # Daily:
  "a",  # from Anna
  "b",  # from Ben
  "c",
]
types = { xml = "text/xml", "csv" = "text/csv" }  # as agreed

# What we publish.
[source.tables]
# For finance.
orders = """
SELECT *
FROM 'orders.csv'
"""  # all columns
# For sales.
leads = "FROM 'leads.csv'"

# The platform.
[door]
token = "hush"  # rotate yearly
flow = "orders"

# Every morning.
[[expect]]
name = "daily"  # by six
except = [2026-12-25]

# Every month.
[[expect]]
name = "monthly"
'''
TABLES = tomllib.loads(CONFIG)["source"]["tables"]
DAILY, MONTHLY = tomllib.loads(CONFIG)["expect"]
LEADS = "# For sales.\nleads = \"FROM 'leads.csv'\"\n"


@pytest.mark.parametrize(
    ("changes", "replacements"),
    [
        ({}, {}),
        ({"source.include": ["a", "c", "d"]}, {'  "b",  # from Ben\n': "", '"c",\n': '"c",\n  "d",\n'}),
        ({"source.types": {"xml": "text/xml"}}, {', "csv" = "text/csv"': ""}),
        ({"source.tls.ca_file": "ca.pem"}, {"ca_file =\n": 'ca_file =\ntls.ca_file = "ca.pem"\n'}),
        ({"source.types": {"xml": "a/b", "csv": "text/csv"}}, {"text/xml": "a/b"}),
        ({"source.tls.verify": False}, {"verify = true": "verify = false"}),
        ({"source.dir": "in"}, {"as agreed\n": 'as agreed\ndir = "in"\n'}),
        ({"source.tables": TABLES | {"orders": "SELECT id\nFROM 'orders.csv'\n"}}, {"SELECT *": "SELECT id"}),
        ({"source.tables": {"orders": TABLES["orders"]}}, {LEADS: ""}),
        ({"source.tables": TABLES | {"new": "FROM x"}}, {LEADS: f'{LEADS}new = "FROM x"\n'}),
        ({"source.tables": {"new": "FROM x"} | TABLES}, {"# For finance": 'new = "FROM x"\n# For finance'}),
        (
            {"source.tables": dict(reversed(TABLES.items()))},
            {LEADS: "", "# For finance": f"{LEADS}# For finance"},
        ),
        ({"door.token": None, "door.token_file": "t"}, {'token = "hush"': 'token_file = "t"'}),
        ({"door": None}, {CONFIG[CONFIG.index("# The platform") : CONFIG.index("# Every morning")]: ""}),
        (
            {"expect": [MONTHLY]},
            {CONFIG[CONFIG.index("# Every morning") : CONFIG.index("# Every month")]: ""},
        ),
        ({"expect": [DAILY | {"at_least": 2}, MONTHLY]}, {"25]\n": "25]\nat_least = 2\n"}),
        (
            {"expect": [DAILY, MONTHLY, {"name": "x"}]},
            {'"monthly"\n': '"monthly"\n\n[[expect]]\nname = "x"\n'},
        ),
        ({"sinks.audit.type": "door"}, {'"monthly"\n': '"monthly"\n\n[sinks.audit]\ntype = "door"\n'}),
    ],
)
def test_only_the_lines_of_the_change_differ(changes, replacements):
    expected = CONFIG
    for old, new in replacements.items():
        expected = expected.replace(old, new)
    assert edited(CONFIG, changes) == expected


LAYOUTS = [
    CONFIG,
    'source.type = "sql"\ndoor.flow = "a"\nsource.tls.verify = true\n'
    'source.tables.a = "1"\nsource.tables.b = "2"',
    'source = { type = "sql", tls.verify = true, tables = { a = "1" } }\nexpect = [{ name = "a" }]\n',
    '[source.tls]\nverify = true\n[door]\n  "flow" = \'a\'\n[source]\ntype = "sql"\n[sinks.b]\n'
    '[source.tables.a]\nsql = "1"',
    '[source]\ntables.a = "1"\ntype = "sql"\ntables.b = "2"\n[[expect]]\nname = "a"\n[door]\n'
    '[[expect]]\nname = "b"\n',
]
VALUES = {
    "name": ["n"],
    "source.tls": [None],
    "source.tls.verify": [None, False],
    "source.tls.ca_file": ["a\\b"],
    "source.include": [None, [], ["c", "a"], ["x", "x", "b"]],
    "source.tables": [None, {"b": "2", "a.b": 'say """\n"', "a": {"sql": "1\n2"}}, {"a": "3"}, {}],
    "door": [None],
    "door.flow": [None, "b"],
    "door.oauth2.client_id": ["me"],
    "sinks.audit.when": [{"ext": ["csv"]}],
    "expect": [None, [{"name": "b", "every": "1h"}], [DAILY, MONTHLY, {"name": "c"}]],
}


@pytest.mark.parametrize("text", LAYOUTS, ids=range(len(LAYOUTS)))
def test_any_changes_read_back_in_any_layout(text):
    dice = random.Random(1)
    for _ in range(100):
        changes = {key: dice.choice(VALUES[key]) for key in dice.sample(list(VALUES), 3)}
        assert tomllib.loads(edited(text, changes)) == changed(tomllib.loads(text), changes)


def test_a_header_in_a_comment_is_used_and_its_defaults_are_its_own():
    text = '[source]\n# after = "keep"\n\n# [notify]\n\n# after = "5m"\n'
    assert edited(text, {"source.after": "delete"}) == text.replace('"keep"\n', '"keep"\nafter = "delete"\n')
    assert edited(text, {"notify.after": "1m"}) == text.replace("# [", "[") + 'after = "1m"\n'
    text += 'path = "in"\n'
    assert edited(text, {"notify.after": "1m"}) == text + '\n[notify]\nafter = "1m"\n'
