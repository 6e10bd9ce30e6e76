"""A folder on an FTP server. Times come from MLSD or MDTM, which are in UTC, and never from LIST."""

import errno
import ftplib
import os
import posixpath
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing
from datetime import UTC, datetime
from functools import partial

from connectors.contract import (
    LINK_TO_FOLDER,
    NOT_REGULAR,
    FileInfo,
    Folder,
    Found,
    Removal,
    Subfolder,
    Unusable,
)
from connectors.folders import Pool, probe_name
from connectors.sources.ftp._session import Session, explained
from connectors.sources.ftp._settings import FtpSettings

_LONGEST_LINE = 8192
_MASK = re.compile("[?\ufffd]")
_UNFETCHABLE = Unusable("the server masks a character of its name, so it cannot be asked for; rename it")
_UNIX_LINE = re.compile(r"(?P<kind>\S)\S{9}.*? \d+ \w{3} +\d\d? +(\d\d?:\d\d|\d{4}) (?P<name>.+)", re.DOTALL)
_DOS_LINE = re.compile(r"[\d-]+ +[\d:]+[AP]?M? +((?P<folder><DIR>) +|\d+ )(?P<name>.+)")


class FtpFolder(Folder):
    def __init__(self, settings: FtpSettings) -> None:
        self._pool = Pool(partial(Session, settings), Session.hang_up, explained)
        self.proof = "" if settings.plain else "certificate"

    async def connect(self) -> None:
        await self._pool.run(lambda session: None)

    async def list(self, path: str) -> AsyncIterator[Mapping[str, Found | None]]:
        maybe_masked: dict[str, Found | None] = {}
        async with aclosing(self._pages(path)) as pages:
            async for page in pages:
                maybe_masked |= {name: page.pop(name) for name in [*filter(_MASK.search, page)]}
                yield page
        for name in maybe_masked:
            try:
                await self.look(posixpath.join(path, name))
            except FileNotFoundError:
                maybe_masked[name] = _UNFETCHABLE
        yield maybe_masked

    async def look(self, path: str) -> Found:
        return await self._pool.run(partial(_look, path))

    async def read(self, path: str, info: FileInfo) -> AsyncIterator[bytes]:
        try:
            async with aclosing(self._fetch(lambda session: f"RETR {session.spelt(path)}")) as chunks:
                async for chunk in chunks:
                    yield chunk
        except OSError as error:
            await self._raise_if_missing(path, error)
            raise

    async def real_path(self, path: str) -> str:
        def ask(session: Session) -> str:
            session.ask("CWD", path)
            return session.folder()

        return await self._pool.run(ask)

    async def removal(self, path: str) -> Removal:
        try:
            await self._pool.run(lambda session: session.ask("RNFR", posixpath.join(path, probe_name())))
        except OSError as error:
            if error.errno not in (errno.EIO, errno.EACCES, errno.ENOTSUP):
                raise
            return Removal.RENAME if error.errno == errno.EIO else Removal.NEITHER
        return Removal.RENAME

    async def rename(self, path: str, new_path: str) -> None:
        await self._on_file(
            path, lambda session: session.rename(session.spelt(path), session.spelt(new_path))
        )

    async def remove(self, path: str, tag: str = "") -> None:
        await self._on_file(path, lambda session: session.ask("DELE", path))

    async def write(self, path: str, body: bytes) -> None:
        await self._pool.run(lambda session: session.store(path, body))

    async def make_folder(self, path: str) -> None:
        await self._pool.run(lambda session: session.ask("MKD", path))

    async def remove_folder(self, path: str) -> None:
        await self._pool.run(lambda session: session.ask("RMD", path))

    async def aclose(self) -> None:
        self._pool.close()

    async def _pages(self, path: str) -> AsyncGenerator[dict[str, Found | None], None]:
        def command(session: Session) -> str:
            session.ask("CWD", path)  # LIST would treat a path as a glob.
            return "MLSD" if session.has_facts else "LIST -a"

        parse = _from_facts if await self._pool.run(lambda session: session.has_facts) else _from_line
        rest = b""
        async with aclosing(self._fetch(command)) as chunks:
            async for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\r\n" if b"\r\n" in rest + chunk else b"\n")
                if len(rest) > _LONGEST_LINE:
                    raise ConnectionError("its listing has a line without end")
                yield dict(filter(None, map(parse, map(os.fsdecode, lines))))
        yield dict(filter(None, [parse(os.fsdecode(rest))]))

    async def _fetch(self, command: Callable[[Session], str]) -> AsyncGenerator[bytes, None]:
        async with self._pool.connection() as connection:
            chunks = await connection.run(lambda session: session.fetch(command(session)))
            chunk = await connection.run(lambda _: next(chunks, None))
            with connection.mid_transfer():
                while chunk is not None:
                    yield chunk
                    chunk = await connection.run(lambda _: next(chunks, None))

    async def _on_file(self, path: str, work: Callable[[Session], object]) -> None:
        try:
            await self._pool.run(work)
        except OSError as error:
            await self._raise_if_missing(path, error)
            raise

    async def _raise_if_missing(self, path: str, error: OSError) -> None:
        if error.errno == errno.EIO:
            await self.look(path)


def _look(path: str, session: Session) -> Found:
    try:
        if session.has_facts:
            _, facts, *_ = session.ask("MLST", path).split("\n")
            return _described(facts.lstrip().partition(" ")[0]) or Subfolder()
        return _info(session.ask("MDTM", path)[4:], session.ask("SIZE", path)[4:])
    except ftplib.error_perm as error:
        if getattr(explained(error), "errno", None) != errno.EIO:
            raise
    try:
        session.ask("CWD", path)
    except ftplib.error_perm:
        raise FileNotFoundError(errno.ENOENT, "No such file") from None
    return LINK_TO_FOLDER  # A listing would have shown a real folder as one.


def _from_facts(line: str) -> tuple[str, Found | None] | None:
    facts, _, name = line.partition(" ")
    return (name, found) if name and (found := _described(facts)) else None


def _described(text: str) -> Found | None:
    """Parses MLSD facts. None for the folder itself, and for its parent."""
    facts = dict(fact.lower().partition("=")[::2] for fact in text.split(";"))
    if (kind := facts.get("type")) == "file":
        return _info(facts.get("modify", ""), facts.get("size", ""))
    return Subfolder() if kind == "dir" else None if kind in ("cdir", "pdir") else NOT_REGULAR


def _from_line(line: str) -> tuple[str, Found | None] | None:
    if unix := _UNIX_LINE.fullmatch(line):
        kind, name = unix["kind"], unix["name"]
        if kind in "-l":
            return name.partition(" -> ")[0] if kind == "l" else name, None
        return name, Subfolder() if kind == "d" else NOT_REGULAR
    if dos := _DOS_LINE.fullmatch(line):
        return dos["name"], Subfolder() if dos["folder"] else None
    if line and not line.startswith("total "):
        return line, Unusable("a line of the listing that names no file")
    return None


def _info(modified: str, size: str) -> Found:
    try:
        moment = datetime.strptime(modified.strip()[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC)
        return FileInfo(int(moment.timestamp()) * 10**9, int(size))
    except ValueError:
        return Unusable("the server does not tell its size and time")
