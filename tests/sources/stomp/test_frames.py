import tracemalloc
from itertools import pairwise
from pathlib import Path
from tempfile import gettempdir
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from connectors.sources.stomp import _frames, _headers
from connectors.sources.stomp._errors import BrokerError
from connectors.sources.stomp._frames import HEADER_LIMIT, FrameReader
from tests.sources.stomp.scripted_broker import frame, message

SCRATCH = Path(gettempdir())
CONNECTED = frame("CONNECTED", {"version": "1.2"})

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
texts = st.text(st.sampled_from("\0\n\r:\\ cn") | st.characters(codec="utf-8"), max_size=8)
lookalikes = st.sampled_from([b"\0", b"\n", b"\r\n", b"\0\n", b"MESSAGE\n", b"content-length:1\n\n"])
bodies = st.lists(lookalikes | st.binary(max_size=12), max_size=8).map(b"".join)
heartbeats = st.lists(st.sampled_from([b"\n", b"\r\n"]), max_size=4).map(b"".join)
IN_USE = ["ack", "content-type", "x-delivery-count", "tenant", "a:b", "content-length"]
header_lines = st.tuples(
    st.sampled_from([*IN_USE[:-1], "", "ack ", "x" * 50 + "ack"]) | texts,
    texts | st.integers(20, 90).map("v".__mul__),
)


@st.composite
def framed(draw):
    """What a frame means, and its bytes with heartbeats before them."""
    command = draw(st.sampled_from(["MESSAGE", "RECEIPT", "ERROR"]))
    headers, body = draw(st.dictionaries(texts.filter(bool), texts, max_size=4)), draw(bodies)
    if b"\0" in body or draw(st.booleans()):
        headers["content-length"] = str(len(body))
    wire = frame(command, headers, body, eol=draw(st.sampled_from(["\n", "\r\n"])), end=b"")
    return (command, headers, body), draw(heartbeats) + wire


def chunked(data, stream):
    cuts = data.draw(st.just(range(len(stream))) | st.sets(st.integers(0, len(stream)), max_size=12))
    return [stream[start:end] for start, end in pairwise([0, *sorted(cuts), len(stream)])]


def read(*chunks, reader=None):
    reader = reader or FrameReader(SCRATCH)
    return [frame for chunk in chunks for frame in reader.feed(chunk)]


def connected_reader():
    reader = FrameReader(SCRATCH)
    read(CONNECTED, reader=reader)
    return reader


def content(frame):
    if frame.body is not None:
        return frame.body
    with frame.spool as spool:
        spool.seek(0)
        return spool.read()


@pytest.mark.slow
@seeded
@given(st.lists(framed(), max_size=5), st.sampled_from([b"\0", b"\0\n"]), st.integers(0, 100), st.data())
def test_any_frames_in_any_chunks_with_heartbeats_between_are_read_exactly(frames, end, guard, data):
    reader = FrameReader(SCRATCH, memory_guard=guard)
    read(frame("CONNECTED", {}, end=end), reader=reader)
    stream = b"".join(wire + end for _, wire in frames) + data.draw(heartbeats)
    found = read(*chunked(data, stream), reader=reader)
    meant = [meaning for meaning, _ in frames]
    assert [(each.command, each.headers, content(each)) for each in found] == meant
    assert [(each.size, each.body is None) for each in found] == [(len(b), len(b) > guard) for *_, b in meant]
    assert not any(each.flaw for each in found)
    assert not reader.mid_frame


@seeded
@given(st.lists(st.text("abMESG", max_size=4), min_size=2, max_size=4), st.data())
def test_text_with_a_nul_and_no_length_is_never_taken_for_exact_wherever_a_read_ends(pieces, data):
    body = "\0".join(pieces).encode()
    stream = message("1", body, {"content-length": None}) + message("2", b"next")
    first, second = read(*chunked(data, stream), reader=connected_reader())
    assert (first.body, first.flaw) == (body, "it has a NUL in its body and no content-length header")
    assert (second.body, second.flaw) == (b"next", None)


@pytest.mark.slow
@seeded
@given(st.lists(lookalikes | st.binary(max_size=6) | framed().map(lambda pair: pair[1])), st.data())
def test_any_bytes_give_frames_that_hold_only_those_bytes_or_a_broker_error(pieces, data):
    stream = b"".join(pieces)
    reader = FrameReader(SCRATCH, memory_guard=20)
    try:
        found = read(*chunked(data, stream), reader=reader) + list(reader.stop_waiting())
    except BrokerError:
        found = []
    assert all(content(each) in stream for each in found)


def test_two_heartbeats_in_one_read_do_not_swallow_the_next_frame():
    found = read(b"\n\n" + message("1", b"a") + b"\r\n\r\n" + message("2", b"b"))
    assert [each.body for each in found] == [b"a", b"b"]


def test_of_a_repeated_header_the_brokers_own_counts():
    wire = b"MESSAGE\nack:real\ncontent-type:fake\namqp-message-id:fake\nack:fake\n"
    [found] = read(wire + b"content-type:real\namqp-message-id:real\n\n\0\n")
    assert found.headers == {"ack": "real", "content-type": "real", "amqp-message-id": "real"}


def test_a_header_that_is_not_utf_8_keeps_its_bytes():
    [found] = read(b"MESSAGE\nmessage-id:caf\xe9\n\n\0\n")
    assert found.headers["message-id"].encode("utf-8", "surrogateescape") == b"caf\xe9"


@pytest.mark.parametrize("length", ["2", "9", "-1", "five", "", "9" * 30])
def test_a_wrong_length_marks_its_frame_and_spares_the_next(length):
    first, second = read(message("1", b"hello", {"content-length": length}) + message("2", b"next"))
    assert (first.body, second.body, second.flaw) == (b"hello", b"next", None)
    assert "content-length" in first.flaw


@pytest.mark.parametrize("length", [500, 10**9])
def test_a_frame_shorter_than_its_length_is_given_up_on_when_only_heartbeats_follow(length):
    reader = connected_reader()
    assert read(message("1", b"hello", {"content-length": length}), b"\n", b"\n", reader=reader) == []
    [found] = reader.stop_waiting()
    assert (found.body, found.flaw) == (b"hello", "it is shorter than its content-length header says")


def test_a_frame_that_merely_stalls_is_not_given_up_on():
    reader, wire = connected_reader(), message("1", b"a\0\nb\nc")
    assert read(wire[:-3], reader=reader) + list(reader.stop_waiting()) == []
    [found] = read(wire[-3:], reader=reader)
    assert (found.body, found.flaw) == (b"a\0\nb\nc", None)


@pytest.mark.parametrize("greeting", [b"HTTP/1.1 400 Bad Request\r\n", b"AMQP\0\0\t\1", b"\x15\x03\x03\0\2"])
def test_another_protocol_is_named_at_once(greeting):
    with pytest.raises(BrokerError, match="not STOMP"):
        read(greeting)


@seeded
@given(st.lists(header_lines, max_size=12), bodies, st.sampled_from(["\n", "\r\n"]), st.data())
def test_headers_of_any_size_keep_those_in_use_or_name_one_that_is_too_large(pairs, body, eol, data):
    limit = 40
    pairs = [*pairs, ("content-length", str(len(body)))]
    lines = [frame("", {name: value}, eol=eol, end=b"").removeprefix(eol.encode()) for name, value in pairs]
    lines = [line.removesuffix(eol.encode()) for line in lines]
    stream = f"MESSAGE{eol}".encode() + b"".join(lines) + eol.encode() + body + b"\0\n"
    counting = {}
    for (name, value), line in zip(pairs, lines, strict=True):
        if name in IN_USE and (name not in counting or name == "content-type"):
            counting[name] = value if len(line) - 1 <= limit else None
    reader = FrameReader(SCRATCH, used_headers=["tenant", "a:b"])
    with patch.object(_frames, "HEADER_LIMIT", limit), patch.object(_headers, "HEADER_LIMIT", limit):
        found, following = read(*chunked(data, stream + message("2", b"next")), reader=reader)
    kept = {name: value for name, value in found.headers.items() if name in IN_USE}
    assert kept == {name: value for name, value in counting.items() if value is not None}
    flaws = [f"its {name} header is over 1 MiB" for name, value in counting.items() if value is None]
    assert found.flaw in (flaws or [None])
    assert (found.body, following.body, following.flaw) == (body, b"next", None)
    assert (reader.messages_begun, reader.mid_frame) == (2, False)


@pytest.mark.parametrize("filler", [b"x" * 65536, (b"\nack:" + b"x" * 1019) * 64], ids=["one", "many"])
def test_huge_headers_are_read_in_bounded_memory(filler):
    tracemalloc.start()
    try:
        [found] = read(b"MESSAGE\nack:1\nx:", *[filler] * 256, b"\nredelivered:true\n\nbody\0\n")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * HEADER_LIMIT
    assert (found.headers, found.body, found.flaw) == ({"ack": "1", "redelivered": "true"}, b"body", None)


@pytest.mark.parametrize("size", [10, 2 * HEADER_LIMIT])
def test_a_message_whose_headers_are_still_arriving_shows_that_the_broker_is_serving(size):
    reader = connected_reader()
    assert read(b"MESSAGE\nx:" + b"x" * size, reader=reader) == []
    assert (reader.messages_begun, reader.mid_frame) == (1, True)


@pytest.mark.parametrize("announced", [True, False])
def test_a_body_over_the_guard_goes_to_disk_without_being_held_in_memory(tmp_path, announced):
    piece, count = b"x" * 65536, 256
    head = message("1", b"", {"content-length": len(piece) * count if announced else None}, end=b"")
    reader = FrameReader(tmp_path, memory_guard=len(piece))
    tracemalloc.start()
    try:
        [found] = read(head, *[piece] * count, b"\0\n", reader=reader)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 16 * len(piece)
    assert found.body is None
    assert content(found) == piece * count


@pytest.mark.parametrize("obstacle", ["no scratch folder", "over the spool limit"])
def test_a_body_that_cannot_be_spooled_is_counted_and_leaves_no_partial_copy(tmp_path, monkeypatch, obstacle):
    monkeypatch.setattr(_frames, "SPOOL_LIMIT", 50)
    reader = FrameReader(tmp_path / "missing" if obstacle == "no scratch folder" else tmp_path, 10)
    stream = message("1", b"x" * 100) + message("2", b"next")
    first, second = read(*(bytes([byte]) for byte in stream), reader=reader)
    assert (first.body, first.spool, first.size, second.body) == (None, None, 100, b"next")
