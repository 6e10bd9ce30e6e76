"""Our SFTP client, on OpenSSH, and on asyncssh's server for habits that OpenSSH does not have."""

import asyncio
import errno
import os
import random
from contextlib import aclosing, asynccontextmanager

import asyncssh
import pytest
from asyncssh.packet import Byte, String, UInt32

from connectors.contract import FileInfo
from connectors.folders._access import Access
from connectors.sources.sftp._folder import SftpFolder
from connectors.sources.sftp._packets import Kind
from connectors.sources.sftp._settings import SftpSettings
from rig.ports import HOST
from rig.waiting import TIMEOUT

pytestmark = pytest.mark.anyio

KIB = 1024
SIZES = [0, 1, 16 * KIB - 1, 16 * KIB, 32 * KIB, 32 * KIB + 1, 512 * KIB - 1, 512 * KIB, 1100 * KIB]
GREETING = String(Byte(Kind.VERSION) + UInt32(3))


@asynccontextmanager
async def reaching(source):
    settings = SftpSettings(**source)
    async with aclosing(SftpFolder(settings)) as folder:
        yield Access(folder, settings)


@asynccontextmanager
async def serving(timeout=TIMEOUT, replies=(), **behaviour):
    class AnyLogin(asyncssh.SSHServer):
        def begin_auth(self, username):
            return False

        def session_requested(self):
            return Script(replies)

    key = asyncssh.generate_private_key("ssh-ed25519")
    options = {"server_factory": AnyLogin, "server_host_keys": key, "encoding": None, "gss_host": None}
    async with asyncssh.listen(HOST, 0, **options, **behaviour) as server:
        login = {"username": "reader", "password": "unused", "host_key": key.get_fingerprint()}
        source = {"type": "sftp", "host": HOST, "port": server.get_port(), "path": "/", "timeout": timeout}
        async with reaching(source | login) as access:
            yield access


class Script(asyncssh.SSHServerSession):
    """It gives one of its replies for each request, and then nothing."""

    def __init__(self, replies):
        self._replies = iter(replies)

    def connection_made(self, channel):
        self._channel = channel

    def subsystem_requested(self, subsystem):
        return True

    def data_received(self, data, datatype):
        self._channel.write(next(self._replies, b""))


async def read(access, path, size):
    return b"".join([chunk async for chunk in access.read(str(path), FileInfo(0, size))])


@pytest.mark.parametrize("place", ["openssh"], indirect=True)
async def test_a_file_is_written_whole_and_read_to_its_real_end_whatever_size_was_listed(place):
    async with reaching(place.settings()) as access:
        for size in SIZES:
            body, path = random.Random(size).randbytes(size), place.inbox / f"{size}"
            await access.call(access.folder.write, str(path), body)
            assert path.read_bytes() == body
            for listed in SIZES:
                assert await read(access, path, listed) == body, (size, listed)


@pytest.mark.parametrize("place", ["openssh"], indirect=True)
async def test_a_path_that_is_too_long_for_a_request_fails_alone(place):
    place.put("a", b"a")
    async with reaching(place.settings()) as access:
        too_long, other = await access.look_all(["x" * 300_000, f"{place.inbox}/a"])
    assert (too_long.errno, other.size) == (errno.ENAMETOOLONG, 1)


@pytest.mark.parametrize("place", ["openssh"], indirect=True)
async def test_a_user_without_a_name_or_a_home_can_log_in(place, monkeypatch):
    place.put("a", b"a")
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "getuid", lambda: 2**31 - 7)
    async with reaching(place.settings()) as access:
        assert await read(access, place.inbox / "a", 1) == b"a"


@pytest.mark.parametrize("most", [1000, 20_000])
async def test_a_server_that_gives_less_than_is_asked_leaves_no_gap(tmp_path, most):
    class Sparing(asyncssh.SFTPServer):
        def read(self, file, offset, size):
            return super().read(file, offset, min(size, most))

    async with serving(sftp_factory=Sparing) as access:
        for size in (999, 1001, 5000, 100_000):
            (tmp_path / "a").write_bytes(body := random.Random(size).randbytes(size))
            assert await read(access, tmp_path / "a", size) == body


async def test_a_read_that_is_broken_off_at_any_step_leaves_no_handle_open(tmp_path):
    opened = []

    class Watched(asyncssh.SFTPServer):
        def open(self, *arguments):
            opened.append(super().open(*arguments))
            return opened[-1]

    (path := tmp_path / "a").write_bytes(bytes(40 * KIB))
    async with serving(sftp_factory=Watched) as access:
        await access.call(access.folder.connect)
        turns, is_whole = 0, False
        while not is_whole:
            reading = asyncio.create_task(read(access, path, 40 * KIB))
            for _ in range(turns := turns + 1):
                await asyncio.sleep(0)
            is_whole = not reading.cancel()
            await asyncio.wait([reading])
        for _ in range(2):  # The first reply follows the last handle, and the second its closing.
            await access.look(str(path))
        assert len(opened) > 2
        assert [file for file in opened if not file.closed] == []


@pytest.mark.parametrize(
    ("replies", "words"),
    [
        ([b"Welcome to the partner's server\n"], "login scripts print nothing"),
        ([String(Byte(Kind.VERSION) + UInt32(2))], "does not speak version 3"),
        ([GREETING, String(Byte(Kind.DATA) + UInt32(1) + String("x"))], "does not fit the SFTP request"),
        ([GREETING, String(Byte(Kind.STATUS) + UInt32(1) + UInt32(0))], "does not fit the SFTP request"),
        ([GREETING, UInt32(2**31) + Byte(Kind.ATTRS) + UInt32(1)], "up to 4 MiB"),
    ],
)
async def test_what_is_no_fitting_reply_is_a_named_outage(replies, words):
    async with serving(replies=replies) as access:
        with pytest.raises(ConnectionError, match=words):
            await access.look("a")


@pytest.mark.parametrize("replies", [[], [GREETING], [GREETING, UInt32(99) + Byte(Kind.ATTRS) + UInt32(1)]])
async def test_a_reply_that_never_comes_or_never_ends_meets_the_deadline(replies):
    async with serving(timeout=0.5, replies=replies) as access:
        with pytest.raises(TimeoutError, match=r"no answer within 0\.5 s"):
            await access.look("a")
