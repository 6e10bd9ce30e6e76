"""Characters that come along with pasted text, and that nobody can see."""

import unicodedata

_BLANK_LETTERS = "\u034f\u115f\u1160\u2800\u3164\uffa0"


def invisible_in(text: str) -> str | None:
    """The code point and name of the first invisible character that looks accidental."""
    for place, char in enumerate("" if text.isascii() else text):
        kind = unicodedata.category(char)
        if char.isascii() or not (kind in ("Cf", "Zs", "Zl", "Zp") or char in _BLANK_LETTERS):
            continue
        neighbours = text[max(0, place - 1) : place], text[place + 1 : place + 2]
        # Some scripts, and emoji, need joiners and special spaces. Only one next to ASCII is an accident.
        if any(neighbour.isascii() for neighbour in neighbours):
            return f"U+{ord(char):04X} {unicodedata.name(char)}"
    return None


def invisible_hint(text: str) -> str:
    """A sentence to append to an error, with a leading space, if the text has an invisible character."""
    for number, line in enumerate(text.split("\n"), start=1):
        if found := invisible_in(line):
            return f" Line {number} has an invisible character, {found}: type that line again."
    return ""
