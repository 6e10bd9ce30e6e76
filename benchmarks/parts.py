"""Splitting into batches: its speed against a bare loop over a parser of the same format, and its memory."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import pyexpat
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path
from statistics import median
from typing import IO, Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

from benchmarks.tally import BenchmarkError
from benchmarks.usage import Usage
from connectors.parts import PartsSettings, parts_of

BATCH = 500
LARGE = 20
"""How many times larger the input is on which memory is measured."""
_PHRASE = "bolt nut washer hinge bracket spring gasket valve flange Zürich Praha steel brass left right"
_WORDS = _PHRASE.split()
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": partial(gzip.compress, compresslevel=6),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
}
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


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
    batch: int = BATCH


@dataclass(frozen=True)
class Figures:
    bytes_a_second: float
    """Of the unpacked text."""
    against_bare: float
    memory: int
    large_size: int


@contextmanager
def _text_of(file: Path) -> Iterator[IO[str]]:
    if file.suffix == ".zip":
        with ZipFile(file) as archive, io.TextIOWrapper(archive.open(file.stem), "utf-8", newline="") as text:
            yield text
    else:
        with _OPENERS.get(file.suffix, open)(file, "rt", encoding="utf-8", newline="") as text:
            yield text


def _bare_lines(file: Path) -> None:
    with _text_of(file) as text:
        for _ in text:
            pass


def _bare_csv(file: Path) -> None:
    with _text_of(file) as text:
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
    "Lines, 8 MiB a batch": Sample("a.ndjson", {"split": "lines"}, _as_line, _bare_lines, batch=10**6),
    "Lines, gzipped": Sample("a.ndjson.gz", {"split": "lines", "unpack": True}, _as_line, _bare_lines),
    "CSV": Sample("a.csv", {"split": "csv"}, _as_csv, _bare_csv, _HEADER),
    "CSV, all quoted": Sample("a.csv", {"split": "csv"}, _as_quoted_csv, _bare_csv, _HEADER),
    **{
        f"CSV, {how}": Sample(
            f"a.csv.{ending}", {"split": "csv", "unpack": True}, _as_csv, _bare_csv, _HEADER
        )
        for how, ending in {"gzipped": "gz", "zipped": "zip", "xz": "xz", "bzip2": "bz2"}.items()
    },
    "JSON": Sample("a.json", {"split": "json"}, _as_json, _bare_json, "[\n", ",\n", "]"),
    "XML": Sample("a.xml", {"split": "xml", "at": "order"}, _as_xml, _bare_xml, _ROOT, "", "</orders>"),
}


def measure(name: str, count: int, runs: int) -> Figures:
    """Speeds are medians of CPU time, with the two loops taking turns."""
    sample = SAMPLES[name]
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, sample.name)
        head, records, tail = _pieces(sample, count)
        packed = [_COMPRESSORS.get(file.suffix, bytes)(piece) for piece in (head, records, tail)]
        _write(file, packed)
        turns = [
            (_cpu_seconds(lambda: _split(sample, file, count + 1)), _cpu_seconds(lambda: sample.bare(file)))
            for _ in range(runs)
        ]
        _write(file, [packed[0], *[packed[1]] * LARGE, packed[2]])
        memory = _memory_of(name, file, count * LARGE + 1)
    speed = len(head + records + tail) / median(ours for ours, _ in turns)
    return Figures(speed, median(bare / ours for ours, bare in turns), memory, len(records) * LARGE)


def _pieces(sample: Sample, count: int) -> tuple[bytes, bytes, bytes]:
    """The middle one has `count` records and can be repeated, since the head has one more."""
    first, *rest = map(sample.record, orders(count + 1))
    records = "".join(sample.joiner + record for record in rest)
    return (sample.head + first).encode(), records.encode(), sample.tail.encode()


def _write(file: Path, pieces: list[bytes]) -> None:
    if file.suffix == ".zip":
        with (
            ZipFile(file, "w", ZIP_DEFLATED) as archive,
            archive.open(file.stem, "w", force_zip64=True) as member,
        ):
            member.writelines(pieces)
    else:
        with file.open("wb") as stream:
            stream.writelines(pieces)


def _memory_of(name: str, file: Path, count: int) -> int:
    """In a new process, whose peak nothing else has raised."""
    command = [sys.executable, "-m", __name__, name, str(file), str(count)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    if done.returncode:
        raise BenchmarkError(f"splitting {file.name} failed:\n{done.stderr}")
    return int(done.stdout)


def _print_memory(name: str, file: str, count: str) -> None:
    before = Usage.of(os.getpid()).memory
    _split(SAMPLES[name], Path(file), int(count))
    print(Usage.of(os.getpid()).peak_memory - before)


def orders(count: int) -> Iterator[Order]:
    chance = random.Random(1)
    for number in range(count):
        note = " ".join(chance.choices(_WORDS, k=8))
        yield Order(number, f"C{chance.randrange(10**6)}", chance.randrange(10**6) / 100, note)


def _split(sample: Sample, file: Path, count: int) -> None:
    settings = PartsSettings.model_validate(sample.settings)
    with file.open("rb") as stream:
        parts = parts_of(stream, file.name, None, settings, batch=sample.batch, ceiling=None)
        found = sum(map(attrgetter("count"), parts))  # Keeps no part: those would be the caller's memory.
    if found != count:
        raise BenchmarkError(f"{file.name} gave {found:,} records in place of {count:,}")


def _cpu_seconds(loop: Callable[[], None]) -> float:
    began = time.process_time()
    loop()
    return time.process_time() - began


if __name__ == "__main__":
    _print_memory(*sys.argv[1:])
