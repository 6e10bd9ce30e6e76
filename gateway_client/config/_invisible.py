"""Characters that come along with pasted text, and that nobody can see."""

import unicodedata

_BLANK_LETTERS = "\u034f\u115f\u1160\u2800\u3164\uffa0"


def invisible_in(text: str) -> str | None:
    """The first that is there by accident, by code point and name."""
    for place, char in enumerate("" if text.isascii() else text):
        kind = unicodedata.category(char)
        if char.isascii() or not (kind in ("Cf", "Zs", "Zl", "Zp") or char in _BLANK_LETTERS):
            continue
        neighbours = text[max(0, place - 1) : place], text[place + 1 : place + 2]
        # Some scripts, and emoji, are written with joiners and with spaces of their own.
        if any(neighbour.isascii() for neighbour in neighbours):
            return f"U+{ord(char):04X} {unicodedata.name(char)}"
    return None


def invisible_hint(text: str) -> str:
    """For an error about a file that looks right: a sentence, with a space before it, or nothing."""
    for number, line in enumerate(text.split("\n"), start=1):
        if found := invisible_in(line):
            return f" Line {number} has an invisible character, {found}: type that line again."
    return ""
