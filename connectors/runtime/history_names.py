"""What a person calls a message: a file's path or an entity's id. And globs on those."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase, translate
from urllib.parse import unquote

TEXT = rb'": ?"([^"\\]*(?:\\.[^"\\]*)*)'
"""What follows the key of a text in a line of the history."""
_IDENTITY = re.compile(b'"identity' + TEXT)
_IN_FULL = re.compile(rb'"event":"picked_up".*"detail' + TEXT)
_ENDING = re.compile(r":-?\d+:\d+(?::[^:/#\n]+|~\w+)?(?:#.*#\d+)?$", re.MULTILINE)
_OF_A_PART = re.compile(r"#[^#\n]*#\d+$", re.MULTILINE)
_ENTITY = re.compile(r"^\w+:(?!//)(.*)@\w+$", re.MULTILINE)
_HASHED = re.compile(r"[0-9a-f]{64}")
_ESCAPE = re.compile(r'\\(["\\])')
_WILDCARD = re.compile(r"(\*+|\?|\[!?+\]?+[^\]]*\])")
_NEWLINE = "\0"
"""Stands for one within a name, since names are kept one a line."""


def name_of(identity: str) -> str:
    """Without a file's time and size, or an entity's type and version. A part has its parent's name.

    It takes several identities too, one a line.
    """
    name = _ENDING.sub("", identity)
    name = _OF_A_PART.sub("", name) if "#" in name else name
    return _ENTITY.sub(r"\1", name) if "@" in name else name


def names_in(lines: bytes) -> list[str]:
    """Oldest first. A hashed identity gives way to the full one, which `picked_up` has as its detail."""
    names = _names(_IDENTITY.findall(lines))
    if "%" in names:
        names = unquote(names.replace("%0A", _NEWLINE), errors="surrogateescape")
    if b'"detail"' not in lines or not (in_full := _IN_FULL.findall(lines)):
        return names.split("\n")
    return [
        *(name for name in names.split("\n") if not _HASHED.fullmatch(name)),
        *_names(in_full).split("\n"),
    ]


def _names(spelt: list[bytes]) -> str:
    text = b"\n".join(dict.fromkeys(spelt)).decode(errors="replace")
    return name_of(_ESCAPE.sub(r"\1", text) if "\\" in text else text)


def is_glob(text: str) -> bool:
    return bool(_WILDCARD.search(text))


class Glob:
    """Without a slash, it is held against a name's last step. With one, against any of its endings."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.has_folder = "/" in text
        pieces = _WILDCARD.split(text)
        self.literals = sorted({step for piece in pieces[::2] for step in piece.split("/") if step}, key=len)[
            ::-1
        ]
        """A name that matches has them all. None has a slash."""
        between_stars = [""]
        for is_wild, piece in ((number % 2, piece) for number, piece in enumerate(pieces)):
            if is_wild and piece[0] == "*":
                between_stars.append("")
            else:
                between_stars[-1] += _regex(piece) if is_wild else re.escape(piece)
        first, *rest = [*filter(None, between_stars)] or ["."]
        # Atomic groups keep a glob of many stars from taking for ever.
        self._hint = re.compile(first + "".join(f"(?>.*?{each})" for each in rest))

    def matches(self, name: str) -> bool:
        if not self.has_folder:
            return fnmatchcase(name.rpartition("/")[2], self._text)
        return fnmatchcase(name, self._text) or fnmatchcase(name, f"*/{self._text}")

    def among(self, names: str) -> Iterator[str]:
        """`names` has one a line. A regular expression skips most of them far faster than a loop could."""
        end = 0
        while hit := self._hint.search(names, end):
            start = names.rfind("\n", 0, hit.start()) + 1
            end = names.find("\n", hit.start()) + 1 or len(names) + 1
            if (name := names[start : end - 1].replace(_NEWLINE, "\n")) and self.matches(name):
                yield name
            if end > len(names):
                return


def _regex(wildcard: str) -> str:
    return "." if wildcard == "?" else translate(wildcard)[: -len(r"\Z")]
