"""A message's name as a person knows it (a file's path or an entity's id), and globs on such names."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase, translate
from urllib.parse import unquote

TEXT = rb'": ?"([^"\\]*(?:\\.[^"\\]*)*)'
"""Matches what follows a key whose value is a string, in a line of the history, and captures the string."""
_IDENTITY = re.compile(b'"identity' + TEXT)
_IN_FULL = re.compile(rb'"event":"picked_up".*"detail' + TEXT)
_ENDING = re.compile(r":-?\d+:\d+(?::[^:/#\n]+|~\w+)?(?:#.*#\d+)?$", re.MULTILINE)
_OF_A_PART = re.compile(r"#[^#\n]*#\d+$", re.MULTILINE)
_ENTITY = re.compile(r"^\w+:(?!//)(.*)@\w+$", re.MULTILINE)
_HASHED = re.compile(r"[0-9a-f]{64}")
_ESCAPE = re.compile(r'\\(["\\])')
_WILDCARD = re.compile(r"(\*+|\?|\[!?+\]?+[^\]]*\])")
_NEWLINE = "\0"
"""Replaces a newline within a name, since names are joined by newlines."""


def name_of(identity: str) -> str:
    """An identity without a file's time and size, or an entity's type and version.

    A part has its parent's name. Several identities can be given at once, one a line.
    """
    name = _ENDING.sub("", identity)
    name = _OF_A_PART.sub("", name) if "#" in name else name
    return _ENTITY.sub(r"\1", name) if "@" in name else name


def names_in(lines: bytes) -> list[str]:
    """The messages' names, oldest first. For a hashed identity, the `picked_up` detail gives the name."""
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
    """A glob without a slash matches a name's last component. One with a slash matches any trailing path."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.has_folder = "/" in text
        pieces = _WILDCARD.split(text)
        self.literals = sorted({step for piece in pieces[::2] for step in piece.split("/") if step}, key=len)[
            ::-1
        ]
        """The texts without wildcards or slashes that every matching name contains, longest first."""
        between_stars = [""]
        for is_wild, piece in ((number % 2, piece) for number, piece in enumerate(pieces)):
            if is_wild and piece[0] == "*":
                between_stars.append("")
            else:
                between_stars[-1] += _regex(piece) if is_wild else re.escape(piece)
        first, *rest = [*filter(None, between_stars)] or ["."]
        # Atomic groups keep a glob of many stars from backtracking exponentially.
        self._hint = re.compile(first + "".join(f"(?>.*?{each})" for each in rest))

    def matches(self, name: str) -> bool:
        if not self.has_folder:
            return fnmatchcase(name.rpartition("/")[2], self._text)
        return fnmatchcase(name, self._text) or fnmatchcase(name, f"*/{self._text}")

    def among(self, names: str) -> Iterator[str]:
        """The matches in `names`, which has one a line. A regular expression rules out most of them fast."""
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
