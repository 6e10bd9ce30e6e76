"""Making untrusted text safe to show."""

import json
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

QUOTE_LIMIT = 300


def printable(text: str) -> str:
    """One line that a terminal, a log and JSON can all carry: everything else is backslash-escaped."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(text: str, secrets: Iterable[str]) -> str:
    """A bounded piece of a reply, without the secrets that it may echo."""
    for secret in sorted(set().union(*map(_spellings, secrets)), key=len, reverse=True):
        text = text.replace(secret, "***")
    text = printable(text.strip())
    return text if len(text) <= QUOTE_LIMIT else f"{text[:QUOTE_LIMIT]}…"


def _spellings(secret: str) -> set[str]:
    """The secret as it is, and as a URL or a JSON string would escape it."""
    in_json = json.dumps(secret)[1:-1]
    return {secret, quote(secret, safe=""), in_json, in_json.replace("/", "\\/")}


def public_url(url: str) -> str:
    """A URL without its login and query, where keys tend to be."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "an invalid URL"
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()
