"""Readies a downloaded file for the sink."""

import asyncio
import csv
from collections.abc import AsyncIterator
from pathlib import Path

_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK = 1024 * 1024
"""Bounds the memory for one file, and the work that a shutdown has to wait for."""


async def checked(path: Path) -> Path:
    """Gives a gzipped file the suffix `.gz`, or raises `EOFError` if it is damaged.

    DuckDB would not notice: 1.5 takes a truncated stream for a shorter one, and no version checks the CRC.
    """
    with path.open("rb") as file:
        start = file.read(len(_GZIP_MAGIC))
    if not start or not _GZIP_MAGIC.startswith(start):
        return path
    path = path.replace(f"{path}.gz")
    async for _ in _blocks(path):
        pass
    return path


async def without_header(path: Path, columns: list[str]) -> Path:
    """Keboola's own clients disagree on whether a CSV file that is not sliced has a header row."""
    rows = path.with_name("rows.csv")
    with rows.open("wb") as file:
        is_first = True
        async for block in _blocks(path):
            line, _, rest = block.partition(b"\n")
            file.write(rest if is_first and _is_header(line, columns) else block)
            is_first = False
    path.unlink()
    return rows


def _is_header(line: bytes, columns: list[str]) -> bool:
    try:
        return next(csv.reader([line.decode("utf-8-sig")]), None) == columns
    except (csv.Error, UnicodeDecodeError):
        return False


async def _blocks(path: Path) -> AsyncIterator[bytes]:
    # Much faster than gzip. It comes with the extra `extract`, without which this module must still load.
    from isal import igzip

    with igzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        try:
            while block := await asyncio.to_thread(file.read, _BLOCK):
                yield block
        except Exception as error:  # isal's errors have no common base class.
            raise EOFError(f"its gzip stream is damaged: {error}") from None
