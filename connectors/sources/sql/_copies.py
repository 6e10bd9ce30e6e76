"""Copies of a query's files, in UTF-8. Types are chosen and rows are published from the same bytes."""

import gzip
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from connectors.sources.sql._errors import QueryError

LONGEST_LINE = 16 * 1024 * 1024


class Copies:
    def __init__(self, folder: Path, abandoned: threading.Event) -> None:
        self._folder = folder
        self._originals: dict[str, str] = {}
        self._abandoned = abandoned

    def create(self, original: str) -> TextIO:
        path = self._folder / f"{len(self._originals)}.copy"
        self._originals[str(path)] = original
        return path.open("w", encoding="utf-8", newline="")

    def with_originals(self, message: str) -> str:
        """Replaces the copies' paths with the originals', so that an error names the file to fix."""
        for copy, original in self._originals.items():
            message = message.replace(copy, original)
        return message

    def read(self, path: str, encoding: str, compression: str, *, by_line: bool) -> Iterator[str]:
        """A file's text, in pieces of up to `LONGEST_LINE`, with line ends as they are and no BOM."""
        is_gzip = compression == "gzip" or (compression == "auto" and path.lower().endswith(".gz"))
        opener = gzip.open if is_gzip else open
        with _explained(path, encoding), opener(path, "rt", encoding=encoding, newline="") as file:
            read = file.readline if by_line else file.read
            piece = read(LONGEST_LINE).removeprefix("\ufeff")
            while piece:
                if self._abandoned.is_set():
                    raise QueryError("it was interrupted")
                if "\0" in piece:
                    raise UnicodeError("it has a NUL byte")
                if by_line and len(piece) == LONGEST_LINE:
                    raise QueryError(f"{path}: a line has over {LONGEST_LINE} characters. Mend the file")
                yield piece
                piece = read(LONGEST_LINE)


@contextmanager
def _explained(path: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        cause = str(error)
        if isinstance(error, UnicodeDecodeError):
            cause = f"it has the byte 0x{error.object[error.start]:02X}"
        raise QueryError(
            f"{path} is not in the encoding {encoding}: {cause}. Save it as UTF-8, or name its encoding in "
            "read_csv or read_json: encoding = 'windows-1252' or 'utf-16', for instance"
        ) from None
    except LookupError:
        raise QueryError(f"{encoding!r} is no encoding. Name one such as 'windows-1252'") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = str(getattr(error, "strerror", None) or error)
        raise QueryError(f"cannot read {path} ({cause}). Mend the file, or its rights") from None
