"""Splitting into batches, against a bare loop over a parser of the same format."""

import csv
import gzip
import json
import pyexpat
import random
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.tally import BenchmarkError
from connectors.parts import PartsSettings, parts_of

BATCH = 500
_WORDS = [
    "bolt",
    "nut",
    "washer",
    "hinge",
    "bracket",
    "spring",
    "gasket",
    "valve",
    "flange",
    "Zürich",
    "Praha",
    "steel",
    "brass",
    "left",
    "right",
]


class Order(NamedTuple):
    id: int
    customer: str
    amount: float
    note: str


@dataclass(frozen=True)
class Sample:
    name: str
    settings: dict[str, object]
    record: Callable[[Order], str]
    bare: Callable[[Path], None]
    head: str = ""
    joiner: str = ""
    tail: str = ""


@dataclass(frozen=True)
class Speed:
    bytes_a_second: float
    """Of the unpacked text."""
    against_bare: float


def _bare_lines(file: Path) -> None:
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8", newline="") as text:
        for _ in text:
            pass


def _bare_csv(file: Path) -> None:
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8", newline="") as text:
        for _ in csv.reader(text):
            pass


def _bare_json(file: Path) -> None:
    text, decode, end = file.read_text("utf-8"), json.JSONDecoder().raw_decode, 0
    while text[end] != "]":
        end = decode(text, end + 2)[1]


def _bare_xml(file: Path) -> None:
    parser = pyexpat.ParserCreate()
    parser.StartElementHandler = lambda name, attributes: None
    parser.EndElementHandler = lambda name: None
    with file.open("rb") as stream:
        while chunk := stream.read(128 * 1024):
            parser.Parse(chunk, False)
    parser.Parse(b"", True)


def _as_json(order: Order) -> str:
    return json.dumps(order._asdict(), ensure_ascii=False)


def _as_line(order: Order) -> str:
    return _as_json(order) + "\n"


def _as_csv(order: Order) -> str:
    """One note in ten is quoted, and has a line break."""
    note = order.note if order.id % 10 else f'"{order.note},\n""urgent"""'
    return f"{order.id},{order.customer},{order.amount},{note}\r\n"


def _as_quoted_csv(order: Order) -> str:
    return ",".join(f'"{field}"' for field in order) + "\r\n"


def _as_xml(order: Order) -> str:
    fields = f"<customer>{order.customer}</customer><amount>{order.amount}</amount><note>{order.note}</note>"
    return f'<order id="{order.id}">{fields}</order>\n'


_HEADER = ",".join(Order._fields) + "\r\n"
_ROOT = '<orders xmlns="urn:example:orders">\n'
SAMPLES = {
    "Lines": Sample("a.ndjson", {"split": "lines"}, _as_line, _bare_lines),
    "Lines, gzipped": Sample("a.ndjson.gz", {"split": "lines", "unpack": True}, _as_line, _bare_lines),
    "CSV": Sample("a.csv", {"split": "csv"}, _as_csv, _bare_csv, _HEADER),
    "CSV, all quoted": Sample("a.csv", {"split": "csv"}, _as_quoted_csv, _bare_csv, _HEADER),
    "CSV, gzipped": Sample("a.csv.gz", {"split": "csv", "unpack": True}, _as_csv, _bare_csv, _HEADER),
    "JSON": Sample("a.json", {"split": "json"}, _as_json, _bare_json, "[\n", ",\n", "]"),
    "XML": Sample("a.xml", {"split": "xml", "at": "order"}, _as_xml, _bare_xml, _ROOT, "", "</orders>"),
}


def speed_of(sample: Sample, count: int, runs: int) -> Speed:
    """Medians of CPU time, with the two loops taking turns."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, sample.name)
        size = write(sample, file, count)
        turns = [
            (_cpu_seconds(lambda: _split(sample, file, count)), _cpu_seconds(lambda: sample.bare(file)))
            for _ in range(runs)
        ]
    return Speed(size / median(ours for ours, _ in turns), median(bare / ours for ours, bare in turns))


def write(sample: Sample, file: Path, count: int) -> int:
    """Returns the unpacked size."""
    with gzip.open(file, "wb", compresslevel=6) if file.suffix == ".gz" else file.open("wb") as stream:
        size = stream.write(sample.head.encode())
        for order in _orders(count):
            size += stream.write(((sample.joiner if order.id else "") + sample.record(order)).encode())
        return size + stream.write(sample.tail.encode())


def _orders(count: int) -> Iterator[Order]:
    chance = random.Random(1)
    for number in range(count):
        note = " ".join(chance.choices(_WORDS, k=8))
        yield Order(number, f"C{chance.randrange(10**6)}", chance.randrange(10**6) / 100, note)


def _split(sample: Sample, file: Path, count: int) -> None:
    settings = PartsSettings.model_validate(sample.settings)
    with file.open("rb") as stream:
        (last,) = deque(parts_of(stream, file.name, None, settings, batch=BATCH, ceiling=None), maxlen=1)
    if (found := last.first + last.count - 1) != count:
        raise BenchmarkError(f"{file.name} gave {found:,} records in place of {count:,}")


def _cpu_seconds(loop: Callable[[], None]) -> float:
    began = time.process_time()
    loop()
    return time.process_time() - began
