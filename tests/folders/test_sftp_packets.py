"""Our parser of SFTP replies, against asyncssh's encoder and against any bytes."""

from contextlib import suppress

import pytest
from asyncssh import SFTPAttrs, SFTPName
from asyncssh.packet import Byte, String, UInt32
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.sources.sftp._packets import (
    LARGEST_REPLY,
    Attributes,
    Kind,
    Parser,
    ProtocolError,
    Reply,
    Status,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
numbers, blobs = st.integers(0, 2**32 - 1), st.binary(max_size=40)


def packet(kind, number, fields):
    return String(Byte(kind) + UInt32(number) + fields)


@st.composite
def attributes(draw):
    size, mode = draw(st.none() | st.integers(0, 2**64 - 1)), draw(st.none() | numbers)
    (uid, gid), (atime, mtime) = (draw(st.just((None, None)) | st.tuples(numbers, numbers)) for _ in "12")
    extended = draw(st.lists(st.tuples(blobs, blobs), max_size=2))
    theirs = SFTPAttrs(
        size=size, uid=uid, gid=gid, permissions=mode, atime=atime, mtime=mtime, extended=extended
    )
    return theirs, Attributes(size, mode or 0, mtime or 0)


@st.composite
def replies(draw):
    """A reply, and the fields that spell it."""
    kind = draw(st.sampled_from([Kind.STATUS, Kind.HANDLE, Kind.DATA, Kind.NAME, Kind.ATTRS]))
    if kind is Kind.STATUS:
        content = Status(draw(numbers), draw(st.text(max_size=40)))
        fields = UInt32(content.code) + String(content.words)
    elif kind is Kind.ATTRS:
        theirs, content = draw(attributes())
        fields = theirs.encode(3)
    elif kind is Kind.NAME:
        names = draw(st.lists(st.tuples(blobs, blobs, attributes()), max_size=3))
        content = [(name, ours) for name, _, (_, ours) in names]
        encoded = [SFTPName(name, line, theirs).encode(3) for name, line, (theirs, _) in names]
        fields = UInt32(len(names)) + b"".join(encoded)
    else:
        fields = String(content := draw(blobs))
    return Reply(kind, draw(numbers), content), fields


def parsed(stream, step):
    parser = Parser()
    return [reply for at in range(0, len(stream), step) for reply in parser.feed(stream[at : at + step])]


@seeded
@given(st.lists(st.tuples(replies(), blobs), max_size=4), st.integers(1, 200))
def test_replies_come_out_as_sent_wherever_the_stream_is_cut_and_whatever_follows_their_fields(sent, step):
    stream = b"".join(packet(reply.kind, reply.number, fields + more) for (reply, fields), more in sent)

    assert parsed(stream, step) == [reply for (reply, _), _ in sent]


@seeded
@given(replies())
def test_a_reply_that_lacks_the_end_of_its_fields_is_refused(sent):
    reply, fields = sent
    for length in range(len(fields)):
        short = packet(reply.kind, reply.number, fields[:length])
        if (reply.kind, length) == (Kind.STATUS, 4):
            assert parsed(short, 999)[0].content == Status(reply.content.code, "")
        else:
            with pytest.raises(ProtocolError, match="cut short"):
                parsed(short + packet(Kind.DATA, 1, String(bytes(99))), 999)


@seeded
@given(replies(), st.integers(0, 999), st.binary(min_size=1, max_size=8), st.integers(1, 50))
def test_damage_gives_a_protocol_error_or_replies_that_do_not_depend_on_the_cuts(sent, at, damage, step):
    reply, fields = sent
    stream = bytearray(packet(reply.kind, reply.number, fields) * 2)
    at %= len(stream)
    stream[at : at + len(damage)] = damage

    def outcome(step):
        with suppress(ProtocolError):
            return parsed(bytes(stream), step)
        return "refused"

    assert outcome(step) == outcome(len(stream))


def test_a_reply_over_the_limit_is_refused_by_its_head():
    body = bytes(LARGEST_REPLY - 9)
    assert parsed(packet(Kind.DATA, 7, String(body)), 32768) == [Reply(Kind.DATA, 7, body)]
    with pytest.raises(ProtocolError, match="up to 4 MiB"):
        parsed(packet(Kind.DATA, 7, String(body + b"x"))[:9], 9)


def test_a_count_of_four_billion_names_is_refused_by_what_is_there():
    with pytest.raises(ProtocolError, match="cut short"):
        parsed(packet(Kind.NAME, 1, UInt32(2**32 - 1) + SFTPName(b"a", b"a").encode(3)), 999)
