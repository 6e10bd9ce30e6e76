"""A whole type of folder: the files in a SQLite Archive, as `sqlite3 -A` writes one."""

import asyncio
import sqlite3
import stat
import time
import zlib
from collections.abc import AsyncIterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

from connectors.contract import (
    NOT_REGULAR,
    ConfigPath,
    FileInfo,
    Folder,
    Manifest,
    Removal,
    Subfolder,
    Unusable,
    register,
)
from connectors.folders import FolderConnector, RemoteSettings

Found = FileInfo | Subfolder | Unusable


class SqlarSettings(RemoteSettings):
    has_home: ClassVar[bool] = False

    file: ConfigPath
    """The archive."""

    @property
    def location(self) -> str:
        return self.url("sqlar", "localhost", str(self.file))


class Sqlar(Folder):
    def __init__(self, file: Path) -> None:
        self._file = file

    # These two are enough for `after = "keep"`.

    async def list(self, path: str) -> AsyncIterator[Mapping[str, Found]]:
        start = f"{path.rstrip('/')}/".lstrip("/")
        sql = "SELECT substr(name, length(?1) + 1), mode, mtime, sz FROM sqlar WHERE instr(name, ?1) = 1"
        page: dict[str, Found] = {}
        for below, mode, mtime, size in await self._execute(sql, start):
            name, slash, _ = below.partition("/")
            if slash or stat.S_ISDIR(mode):
                page[name] = Subfolder()
            else:
                page[name] = FileInfo(mtime * 10**9, size) if stat.S_ISREG(mode) else NOT_REGULAR
        yield page

    async def read(self, path: str, info: FileInfo) -> AsyncIterator[bytes]:
        size, data = await self._row(path, "SELECT sz, coalesce(data, x'') FROM sqlar WHERE name = ?")
        yield data if len(data) == size else await asyncio.to_thread(zlib.decompress, data)

    # With these, `delete` and `move` work too.

    async def removal(self, path: str) -> Removal:
        return Removal.RENAME

    async def rename(self, path: str, new_path: str) -> None:
        await self._row(path, "UPDATE sqlar SET name = ?2 WHERE name = ?1 RETURNING 1", new_path.lstrip("/"))

    async def remove(self, path: str, tag: str = "") -> None:
        await self._row(path, "DELETE FROM sqlar WHERE name = ? RETURNING 1")

    async def write(self, path: str, body: bytes) -> None:
        row = path.lstrip("/"), stat.S_IFREG | 0o644, int(time.time()), len(body), body
        await self._execute("INSERT INTO sqlar VALUES (?, ?, ?, ?, ?)", *row)

    async def _row(self, path: str, sql: str, *values: object) -> Any:
        if not (rows := await self._execute(sql, path.lstrip("/"), *values)):
            raise FileNotFoundError(f"{path} is not in the archive")
        return rows[0]

    async def _execute(self, sql: str, *values: object) -> Any:
        def execute() -> Any:
            with closing(sqlite3.connect(f"{self._file.as_uri()}?mode=rw", uri=True)) as db, db:
                return db.execute(sql, values).fetchall()

        try:
            return await asyncio.to_thread(execute)
        except sqlite3.IntegrityError:
            raise FileExistsError("the name is taken") from None
        except sqlite3.Error as error:  # It concerns every file, so it is an outage.
            raise ConnectionError(f"cannot use {self._file} ({error})") from None


@register
class SqlarConnector(FolderConnector[SqlarSettings]):
    manifest = Manifest(type="sqlar", title="SQLite Archive", config=SqlarSettings)

    def make_folder(self) -> Folder:
        return Sqlar(self.settings.file)
