"""What `--dry-run` and `check` tell of sinks and parts, through real processes."""

import re

import pytest

from rig.commands import doorstep
from tests.fanout.test_parts import LINES, lines, zipped


def planned(daemon):
    result = doorstep("run", daemon.config_file, "--dry-run")
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("unmatched", "fate"), [("keep", "stay where it is"), ("drop", "be settled unsent, and deleted")]
)
def test_each_file_has_its_sinks(inbox, door, audit, with_two, unmatched, fate):
    for name in ("a.xml", "b.csv", "c.txt"):
        inbox.put(name, b"x")
    audit_keys = {"when": {"ext": ["xml", "csv"]}, "endpoint": f"{audit.url}/{{stem}}?key=hush"}
    daemon = with_two(
        inbox.source(after="delete"),
        {"when": {"name": "*.xml"}},
        audit_keys,
        delivery={"unmatched": unmatched},
    )

    assert re.sub(rf"{door.url}\S*", "DOOR", planned(daemon)).splitlines() == [
        "a.xml (1 bytes)",
        "  -> orders: POST DOOR",
        f"  -> audit: POST {audit.url}/a",
        "  then deleted",
        "b.csv (1 bytes)",
        f"  -> audit: POST {audit.url}/b",
        "  then deleted",
        f"c.txt (1 bytes) would not be sent: no sink's `when` matches it, so it would {fate}",
        "2 would go, and 1 would not. Nothing was sent or changed.",
    ]
    assert (door.posts, audit.posts, len(inbox.names())) == ([], [], 3)


def test_a_parent_has_gaps_and_only_a_whole_file_meets_the_ceiling(inbox, door, audit, with_two, tmp_path):
    (tmp_path / "flow.md").write_text("---\nmax_body_size: 100\n---\n")
    inbox.put("export.zip", zipped({"a.xml": lines(5)}))
    inbox.put("plain.xml", b"x" * 101)
    orders = {"flow_file": "flow.md"}
    audit_keys = {"when": {"member": "*.xml"}, "endpoint": f"{audit.url}/{{name}}/{{member}}/{{part}}"}

    text = planned(with_two(inbox.source(), orders, audit_keys, parts={"unpack": True}))

    assert (
        "would be taken apart (unpacked); the ceiling of 100 bytes applies to each part\n  -> orders: "
        in text
    )
    assert f"  -> audit, if member is *.xml: POST {audit.url}/export.zip/{{member}}/{{part}}\n" in text
    assert "plain.xml (101 bytes)\n  not to orders: it is over the ceiling of 100 bytes\n" in text
    assert f"  -> audit: POST {audit.url}/plain.xml/plain.xml/1\n1 would go, and 1 would not." in text


def test_a_queue_has_the_conditions_that_only_a_run_decides(audit, with_two):
    source = {"type": "stomp", "brokers": [audit.url.removeprefix("http://")], "queue": "/queue/in"}
    text = planned(with_two(source, audit_keys={"when": {"header.region": "eu-*"}}, parts=LINES))
    assert "split as lines, 1 record a part" in text
    assert re.findall(r"^  -> (.*?): ", text, re.MULTILINE) == ["orders", "audit, if header.region is eu-*"]


def test_check_probes_each_sink_under_its_name(inbox, audit, with_two):
    daemon = with_two(inbox.source())
    audit.stop()

    result = daemon.command("check")

    verdicts = {tuple(line.split()[:2]) for line in result.stdout.splitlines()}
    assert {("passed", "sinks.orders"), ("failed", "sinks.audit")} <= verdicts
    assert (result.returncode, ("failed", "sinks.orders") in verdicts) == (75, False)


@pytest.mark.parametrize(
    ("method", "path", "parts", "missing"),
    [
        ("PUT", "{name}", LINES, "{part}"),
        ("PUT", "{name}", {"unpack": True}, "{member}"),
        ("PUT", "{name}/{part}", {**LINES, "unpack": True}, "{member}"),
        ("PUT", "{name}/{part}", LINES, None),
        ("PUT", "{identity}", {**LINES, "unpack": True}, None),
        ("PUT", "in?id={correlation}", LINES, None),
        ("PUT", "{name}", None, None),
        ("POST", "{name}", LINES, None),
    ],
)
def test_check_warns_of_parts_that_would_overwrite_each_other(
    inbox, audit, with_two, method, path, parts, missing
):
    keys = {"method": method, "endpoint": f"{audit.url}/{path}"}
    result = with_two(inbox.source(), audit_keys=keys, parts=parts).command("check", "--offline")
    warned = re.findall(
        r"^warning .* sinks.audit: .* overwrite each other. Put (\S+) in", result.stdout, re.M
    )
    assert (result.returncode, warned) == (0, [missing] if missing else [])
