"""Placeholders, and that no value can be more than text."""

import email.parser
import email.policy
import os
import posixpath
from pathlib import Path
from urllib.parse import parse_qsl, unquote_to_bytes

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from gateway_client import DoorSettings, Message, Outcome, Template, TemplateError
from gateway_client._requests import Requests
from gateway_client.template import PathTemplate, Values

CORRELATION = "0123456789abcdef0123456789abcdef"
FILE = Message(
    "/in/a:1:2", b"x", filename="acme/a b.tar.gz", picked_at=1_700_000_000, values={"partner": "acme"}
)

AWKWARD = ["..", ".", "/", "\\", "%2e", "%2F", "?", "#", "&", "=", ";", "@", ":", "//evil.test", "\r\n", "\n"]
AWKWARD += ["\0", '"', " ", "{name}", "é", "\udce9", "X-Evil: 1", "--", 'name="evil"', "\u2028", "a"]
texts = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=3), max_size=6).map("".join)
seeded = settings(derandomize=True, max_examples=400, deadline=None, database=None)


def raw(text):
    return text.encode("utf-8", "surrogateescape")


def request_for(message, **keys):
    door = DoorSettings(**{"endpoint": "http://door.test/", **keys})
    return Requests(door, "billing", ["partner"], "").for_message(message, CORRELATION)


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("{name}|{stem}|{ext}|{dir}|{path}", "a b.tar.gz|a b.tar|gz|acme|acme/a b.tar.gz"),
        ("{identity} {correlation} {connector}", f"/in/a:1:2 {CORRELATION} billing"),
        ("{date} {date:%Y/%m %H}", "2023-11-14 2023/11 22"),
        ('{"partner": "{partner}", "x": {nmae}} {} {header}', '{"partner": "acme", "x": {nmae}} {} {header}'),
    ],
)
def test_each_placeholder_has_its_value_and_other_braces_stay(template, filled):
    assert Template(template, ["partner"]).fill(Values(FILE, CORRELATION, "billing").of) == filled


@pytest.mark.parametrize(
    ("keys", "message", "target"),
    [
        (
            {"endpoint": "http://door.test/é/{path}?n={name}"},
            FILE,
            "/%C3%A9/acme/a%20b.tar.gz?n=a%20b.tar.gz",
        ),
        ({"endpoint": "http://door.test/{date:%Y/%m}/{identity}"}, FILE, "/2023/11/%2Fin%2Fa%3A1%3A2"),
        ({"endpoint": "http://door.test/in/{dir}/{name}"}, Message("1", b"", filename="a"), "/in/a"),
        ({"endpoint": "http://door.test/{connector}/{other}"}, FILE, "/billing/%7Bother%7D"),
        ({"endpoint": None, "url": "http://door.test", "flow": "in {partner}"}, FILE, "/queues/in%20acme"),
        (
            {"endpoint": None, "url": "http://door.test", "flow": "{path}"},
            FILE,
            "/queues/acme%2Fa%20b.tar.gz",
        ),
        (
            {"endpoint": None, "url": "http://door.test", "flow": "f", "queue_path": "{ext}/{flow}"},
            FILE,
            "/gz/f",
        ),
    ],
)
def test_a_url_is_filled_in(keys, message, target):
    assert request_for(message, **keys).target == target


@pytest.mark.parametrize(
    "keys",
    [
        {"endpoint": "http://{partner}.door.test/"},
        {"endpoint": "http://door.test{path}"},
        {"endpoint": "http://door.test:{partner}/"},
        {"endpoint": "http://door.test/", "headers": {"host": "{partner}"}},
        {"url": "http://door.test/{partner}", "flow": "f"},
        {"url": "http://door.test", "flow": "{partner}", "journal_path": "/{flow}"},
        {"endpoint": "http://door.test/", "form": {"a": "b"}},
        {"endpoint": "http://door.test/", "accept_if": "success == true"},
        {"endpoint": "http://door.test/", "accept_if": 'status == "ok"'},
        {"endpoint": "http://door.test/", "receipt": "data..id"},
    ],
)
def test_a_setting_that_cannot_mean_what_it_says_is_refused(keys):
    with pytest.raises(ValidationError):
        DoorSettings(**keys)


@pytest.mark.anyio
@pytest.mark.parametrize(
    "keys",
    [
        {"queue_path": "/{header.to}"},
        {"headers": {"To": "{header.to}"}},
        {"multipart": "f", "form": {"t": "{header.to}"}},
    ],
)
async def test_a_message_that_lacks_a_value_is_refused_unsent(door, connect, keys):
    answer = await connect(**keys).post(FILE)
    assert (answer.outcome, answer.detail, door.requests) == (
        Outcome.REFUSED,
        "it has no value for {header.to}",
        [],
    )


@seeded
@given(texts, texts)
def test_no_value_changes_the_host_climbs_the_path_or_adds_a_parameter(name, value):
    message = Message("1", b"", filename=name, headers={"to": value})
    try:
        request = request_for(
            message, endpoint="http://door.test/in/{header.to}/.{ext}/{path}/end?to={header.to}&z=1"
        )
    except TemplateError:
        return
    path, _, query = request.target.partition("?")
    decoded = unquote_to_bytes(path).replace(b"\\", b"/")
    assert (request.origin.authority, request.headers["Host"]) == ("door.test", "door.test")
    assert request.target.isascii()
    assert request.target.isprintable()
    assert not {" ", "#"} & set(request.target)
    assert unquote_to_bytes(path.split("/")[2]) == raw(value)
    assert not {b".", b".."} & set(decoded.split(b"/"))
    assert posixpath.normpath(decoded).startswith(b"/in/")
    assert parse_qsl(query, True, errors="surrogateescape") == [("to", value), ("z", "1")]


@pytest.mark.slow
@seeded
@given(texts, texts)
def test_no_value_adds_a_header(name, value):
    keys = {"headers": {"X-To": "to {header.to}", "X-File": "{path}"}}
    usual = request_for(Message("1", b"", filename="a", headers={"to": "b"}), **keys).headers
    headers = request_for(Message(value, b"", value, name, {"to": value}), **keys).headers
    assert headers.keys() == usual.keys()
    assert all(text.isascii() and text.isprintable() and text == text.strip() for text in headers.values())
    if value.isascii() and value.isprintable():
        assert headers["X-To"] == f"to {value}".strip()


@seeded
@given(texts, texts, st.booleans())
def test_no_value_adds_a_form_field(name, value, knows_the_boundary):
    keys = {"multipart": "file", "form": {"to": "{header.to}"}}
    if knows_the_boundary:
        boundary = (
            request_for(Message("1", b"", headers={"to": ""}), **keys).headers["Content-Type"].split("=")[1]
        )
        value += f'\r\n--{boundary}\r\nContent-Disposition: form-data; name="evil"\r\n\r\n'
    request = request_for(Message("1", raw(value), value, name, {"to": value}), **keys)
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = (
        email.parser.BytesParser(policy=email.policy.compat32).parsebytes(head + request.body).get_payload()
    )
    fields = [(part.get_param("name", header="content-disposition"), len(part)) for part in parts]
    assert fields == [("to", 1), ("file", 2)]
    assert request.body.count(b"\r\n\r\n" + raw(value) + b"\r\n--") >= 2


@seeded
@given(texts, texts)
def test_no_value_leaves_a_folder(name, value):
    message = Message("1", b"", filename=name, values={"partner": value})
    template = PathTemplate(Path("/archive/{partner}/{dir}/.{stem}"), ["partner"])
    try:
        folder = template.fill(Values(message, CORRELATION, "billing").of)
    except TemplateError:
        return
    assert Path(os.path.normpath(folder)) == folder
    assert folder.is_relative_to(template.base / value.replace("/", "%2F").replace("\0", "%00"))
    assert "\0" not in str(folder)
