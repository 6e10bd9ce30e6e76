"""Text with placeholders, such as `/partners/{partner}/files/{name}`. Values are escaped for their place."""

import difflib
import json
import os
import re
import time
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_from_bytes

from gateway_client._message import Message, raw_bytes, wire_identity
from gateway_client._text import printable

OF_ANY_MESSAGE = frozenset({"identity", "correlation", "connector", "date"})
OF_A_FILE = frozenset({"name", "stem", "ext", "dir", "path"})
OF_A_QUEUE = frozenset({"queue", "header"})
BUILT_IN = OF_ANY_MESSAGE | OF_A_FILE | OF_A_QUEUE

_PLACEHOLDER = re.compile(r'\{((?!header\})\w+|date:[^{}]*%[^{}]+|header\.[^{}\s"]+)\}')
_LOOK_ALIKE = re.compile(r"\{+ *([\w-]+)([.:][^{}\"]*)? *\}+")
_DOT_SEGMENT = re.compile(r"(^|[/\\])\.\.?(;[^/\\]*)?([/\\]|\Z)")
"""Some servers take a backslash for a slash, and ignore what follows a semicolon."""
_KEEPS_SLASHES = ("dir", "path", "date")
_LONGEST_FILE_NAME = 255
_PRINTABLE = bytes(range(0x20, 0x7F))


class TemplateError(Exception):
    """A message lacks a value, or has one that cannot stand where the template puts it."""


class Values(NamedTuple):
    """What the placeholders stand for, for one message."""

    message: Message
    correlation: str
    connector: str

    def of(self, name: str) -> str | None:
        message = self.message
        if name in message.values:
            return message.values[name]
        match kind_of(name):
            case "identity":
                return wire_identity(message.identity)
            case "correlation":
                return self.correlation
            case "connector":
                return self.connector
            case "date":
                return time.strftime(name.partition(":")[2] or "%Y-%m-%d", time.gmtime(message.picked_at))
            case "header":
                return message.headers.get(name.partition(".")[2])
            case kind if kind in OF_A_FILE and message.filename is not None:
                folder, file = os.path.split(message.filename)
                stem, ending = os.path.splitext(file)
                parts = {"name": file, "stem": stem, "ext": ending[1:], "dir": folder}
                return parts.get(kind, message.filename)
        return None


Lookup = Callable[[str], str | None]


class Template:
    """`groups` are further names that count as placeholders. Any other braces stay as they are."""

    def __init__(self, text: str, groups: Collection[str] = ()) -> None:
        self.text = text
        self.names: list[str] = []
        self.literals = [""]
        """The fixed texts: one before each placeholder, and one after the last."""
        pieces = _PLACEHOLDER.split(text)
        for place, piece in enumerate(pieces):
            if place % 2 and (kind_of(piece) in BUILT_IN or piece in groups):
                self.names.append(piece)
                self.literals.append("")
            else:
                self.literals[-1] += f"{{{piece}}}" if place % 2 else piece
        self._groups = groups

    @property
    def varies(self) -> bool:
        """Whether two messages of one connector can fill it differently."""
        return any(name != "connector" for name in self.names)

    def fill(self, lookup: Lookup, encode: Callable[[str, str], str] = lambda _, value: value) -> str:
        """`encode` gets each placeholder's name and value."""
        text = self.literals[0]
        for name, literal in zip(self.names, self.literals[1:], strict=True):
            if (value := lookup(name)) is None:
                raise TemplateError(f"it has no value for {{{name}}}")
            text += encode(name, value) + literal
        return text

    def fill_text(self, lookup: Lookup, encode: Callable[[str, str], str] = lambda _, value: value) -> str:
        """As `fill`. If the template is JSON, each value is escaped, so that it cannot end its string."""
        if not self._is_json:
            return self.fill(lookup, encode)
        return self.fill(lookup, lambda name, value: encode(name, json.dumps(value)[1:-1]))

    @cached_property
    def _is_json(self) -> bool:
        try:
            return isinstance(json.loads("0".join(self.literals)), dict | list)
        except (ValueError, RecursionError):
            return False

    def segments(self) -> list["Template"]:
        """The template split at its slashes, except those inside a date's format."""
        texts = [""]
        for literal, name in zip(self.literals, [*self.names, None], strict=True):
            first, *others = literal.split("/")
            texts[-1] += first
            texts += others
            texts[-1] += f"{{{name}}}" if name else ""
        return [Template(text, self._groups) for text in texts]

    def look_alikes(self, known: Collection[str]) -> Iterator[tuple[str, str | None]]:
        """Text in braces that is no placeholder but may be a typo, each with the nearest known name."""
        for literal in self.literals:
            for match in _LOOK_ALIKE.finditer(literal):
                nearest = difflib.get_close_matches(match[1].lower(), known, n=1, cutoff=0.7)
                yield match[0], nearest[0] if nearest else None


def kind_of(name: str) -> str:
    return name.partition(".")[0].partition(":")[0]


def for_url(name: str, value: str) -> str:
    return quote_from_bytes(raw_bytes(value), "/" if kind_of(name) in _KEEPS_SLASHES else "")


def for_header(_: str, value: str) -> str:
    return (
        value if value.isascii() and value.isprintable() else quote_from_bytes(raw_bytes(value), _PRINTABLE)
    )


def filled_path(segments: list[Template], lookup: Lookup, encode: Callable[[str, str], str]) -> str:
    """Raises `TemplateError` if a value would add a `.` or `..` segment, or leave a segment empty."""
    texts = []
    for segment in segments:
        if segment.names:
            plain = segment.fill(lookup)
            if not plain and segment.names == ["dir"]:
                continue
            if not plain:
                raise TemplateError(f"it has an empty value for {segment.text}, which would change the path")
            if _DOT_SEGMENT.search(plain):
                raise TemplateError(
                    f"its value for {segment.text}, {printable(plain)[:80]}, would climb the path"
                )
        texts.append(segment.fill(lookup, encode))
    return "/".join(texts)


class PathTemplate:
    """A path on this machine. Whatever the values, it stays below `base`."""

    def __init__(self, path: Path, groups: Collection[str] = ()) -> None:
        self.template = Template(str(path), groups)
        self._segments = self.template.segments()
        start = self.template.literals[0]
        self.base = Path(start.rpartition("/")[0] or "/") if self.template.names else path

    def fill(self, lookup: Lookup) -> Path:
        path = Path(filled_path(self._segments, lookup, _for_file_name))
        if any(len(raw_bytes(part)) > _LONGEST_FILE_NAME for part in path.parts):
            raise TemplateError(f"its values make a name in {self.template.text} too long")
        return path


def _for_file_name(name: str, value: str) -> str:
    value = value.replace("\0", "%00")
    return value if kind_of(name) in _KEEPS_SLASHES else value.replace("/", "%2F")
