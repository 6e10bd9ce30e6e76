"""Reads a CSV file as people save it, and refuses where a guess could lose a row or a column."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from connectors.sources.sql._copies import LONGEST_LINE
from connectors.sources.sql._errors import QueryError

_DELIMITERS = ",;\t|"
_LINES_SAMPLED = 50
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\1*\s*', re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)*")
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}([ T].*)?")
_YEAR = re.compile(r"(19|20)\d\d")

csv.field_size_limit(LONGEST_LINE)


@dataclass(frozen=True)
class Layout:
    """A query's options for the layout of its files, named as in `read_csv`."""

    delim: str | None = None
    quote: str = '"'
    comment: str = ""
    skip: int = 0
    header: bool | None = None
    names: Sequence[str] = ()
    null_padding: bool = False
    ignore_errors: bool = False


class Records:
    """`names` and `delimiter` are known at once. Iterating gives the rows, each with a cell for each name."""

    def __init__(self, path: str, lines: Iterator[str], layout: Layout) -> None:
        self._path = path
        self._layout = layout
        self._above = layout.skip
        """How many lines precede the first that the CSV reader sees."""
        sample = list(islice(lines, layout.skip, layout.skip + _LINES_SAMPLED))
        if hint := sample and _EXCEL_HINT.fullmatch(sample[0]):
            del sample[0]
            self._above += 1
        sample, rest = list(self._uncommented(sample)), self._uncommented(lines)
        self.delimiter = layout.delim or (hint[1] if hint else self._find_delimiter(sample))
        first = next(self._sampled(sample, self.delimiter), [])
        is_spaced = len(first) > 1 and all(cell.startswith(" ") for cell in first[1:])
        self._reader = self._read(chain(sample, rest), self.delimiter, skipinitialspace=is_spaced)
        self._rows = self._filled_rows()
        self._unnamed: list[int] = []
        self._header_line = 0
        self.names = self._take_header()

    def __iter__(self) -> Iterator[list[str]]:
        width, unnamed = len(self.names) + len(self._unnamed), self._unnamed[::-1]
        for row in self._rows:
            if len(row) != width and not self._fit(row, width):
                continue
            for place in unnamed:
                if row.pop(place).strip():
                    raise self._refusal(
                        f"its header leaves columns without a name. If line {self._header_line} is a title, "
                        f"write read_csv(…, skip = {self._header_line}); if not, add header = true"
                    )
            yield row

    def _uncommented(self, lines: Iterable[str]) -> Iterator[str]:
        mark = self._layout.comment
        return ("\n" if line.startswith(mark) else line for line in lines) if mark else iter(lines)

    def _read(self, lines: Iterable[str], delimiter: str, **more: Any) -> Any:
        quote = self._layout.quote
        return csv.reader(
            lines,
            delimiter=delimiter,
            quotechar=quote or None,
            quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
            **{"strict": True, **more},
        )

    def _sampled(self, sample: list[str], delimiter: str) -> Iterator[list[str]]:
        with suppress(csv.Error):
            yield from (row for row in self._read(sample, delimiter, strict=False) if "".join(row).strip())

    def _find_delimiter(self, sample: list[str]) -> str:
        """The delimiter that gives the most rows of equal width. A tab wins a tie.

        It must split the first row, or at least half of the rows.
        """
        scores = {}
        for delimiter in _DELIMITERS:
            widths = [len(row) for row in self._sampled(sample, delimiter)]
            for width, count in Counter(width for width in widths if width > 1).most_common(1):
                if widths[0] > 1 or 2 * count >= len(widths):
                    scores[delimiter] = (count, widths[0] == width, delimiter == "\t")
        best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
        if len(best) > 1:
            raise self._refusal(
                f"{best[0]!r} and {best[1]!r} both split its rows. Write read_csv(…, delim = '…')"
            )
        return best[0] if best else ","

    def _filled_rows(self) -> Iterator[list[str]]:
        """Blank lines, and the rows of empty cells that a spreadsheet leaves, are no records."""
        reader, ended_at = self._reader, 0
        while True:
            try:
                for row in reader:
                    ended_at = reader.line_num
                    if (row and row[0].strip()) or "".join(row).strip():
                        yield row
                return
            except csv.Error as error:
                if not self._layout.ignore_errors or "end of data" in str(error):
                    raise self._refusal(
                        f"the row at line {self._above + ended_at + 1} has a stray or unclosed quote "
                        f"({error}). Mend the file; or write read_csv(…, escape = '\\') if it has \\\" for a "
                        "quote, or quote = '' if it quotes nothing"
                    ) from None

    def _take_header(self) -> list[str]:
        layout = self._layout
        if not (first := next(self._rows, None)):
            return []
        self._header_line = self._line
        if layout.header is False or (layout.names and layout.header is None):
            if layout.header is False or not self._is_renamed_header(first):
                self._rows = chain([first], self._rows)
            first = [""] * len(first)
        elif layout.header is None:
            if _looks_like_data(first, self._peek()):
                raise self._refusal(
                    f"its first line looks like data. If it is the header, write read_csv(…, header = true); "
                    f"if there is none, names = ['a', 'b']; if it is a title, skip = {self._header_line}"
                )
            # A nameless first column is usually an index. Any other nameless column must be empty.
            self._unnamed = [place for place, cell in enumerate(first) if place and not cell.strip()]
        cells = [*layout.names, *first[len(layout.names) :]]
        return _distinct(
            cell.strip().replace("\r\n", "\n") or f"column{place}"
            for place, cell in enumerate(cells)
            if place not in self._unnamed
        )

    def _peek(self) -> list[str]:
        if not (row := next(self._rows, [])):
            return []
        self._rows = chain([row], self._rows)
        return row

    def _is_renamed_header(self, first: list[str]) -> bool:
        """With `names` and no `header`: whether the first row is a header. Raises if that is unclear."""
        if [cell.strip().lower() for cell in first] == [name.lower() for name in self._layout.names]:
            return True
        pairs = zip(first, self._peek(), strict=False)
        if not any(map(_shape, first)) and any(cell.strip() and _shape(below) for cell, below in pairs):
            raise self._refusal("its first line may be a header. Beside names, write header = true or false")
        return False

    def _fit(self, row: list[str], width: int) -> bool:
        """Pads or cuts the row, if that loses nothing. False if `ignore_errors` drops the row."""
        is_short = any(place not in self._unnamed for place in range(len(row), width))
        if not "".join(row[width:]).strip() and (self._layout.null_padding or not is_short):
            row[:] = row[:width] + [""] * (width - len(row))
            return True
        if self._layout.ignore_errors:
            return False
        remedy = f"or if that is a title, write read_csv(…, skip = {self._header_line})"
        if is_short:
            remedy = "or to fill such rows with NULL, write read_csv(…, null_padding = true)"
        elif width == 1:
            remedy = (
                "or write read_csv(…, delim = '\\t') if it has just one column, "
                f"or skip = {self._line - 1} if line {self._line} is its header"
            )
        raise self._refusal(
            f"line {self._line} has {len(row)} fields, split at {self.delimiter!r}, where line "
            f"{self._header_line} has {width}. Mend the file; {remedy}"
        )

    @property
    def _line(self) -> int:
        return int(self._above + self._reader.line_num)

    def _refusal(self, words: str) -> QueryError:
        return QueryError(f"{self._path}: {words}")


def _shape(cell: str) -> re.Pattern[str] | None:
    return next((shape for shape in (_DATE, _NUMBER) if shape.fullmatch(cell.strip())), None)


def _looks_like_data(first: list[str], second: list[str]) -> bool:
    """True for a number above a number, or a date above a date, except years above other numbers."""
    pairs = zip(first, second or first, strict=False)
    alike = [
        (cell.strip(), below.strip())
        for cell, below in pairs
        if _shape(cell) and _shape(cell) == _shape(below)
    ]
    years = {cell for cell, _ in alike if _YEAR.fullmatch(cell)}
    is_by_year = len(years) == len(alike) > 1 and not all(_YEAR.fullmatch(below) for _, below in alike)
    return bool(alike) and not is_by_year


def _distinct(names: Iterable[str]) -> list[str]:
    """Makes the names unique regardless of case, as DuckDB requires."""
    taken: dict[str, str] = {}
    for name in names:
        unique, number = name, 0
        while unique.lower() in taken:
            unique = f"{name}_{(number := number + 1)}"
        taken[unique.lower()] = unique
    return list(taken.values())
