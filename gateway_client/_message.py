"""A message, and how what came from a source is written into headers."""

import hashlib
import os
import random
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote_from_bytes

IDENTITY_LIMIT = 255

_TOKEN = r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,127}"
HEADER_NAME = re.compile(_TOKEN)
CONTENT_TYPE = re.compile(rf"{_TOKEN}/{_TOKEN}( {{0,8}};[ -~]{{0,200}}(?<! ))?")

# "%" is encoded too, so that two different values never travel as the same text.
_SAFE = string.punctuation.replace("%", "")
_NOT_PLAIN_IN_FILENAME = re.compile(r'[^ -~]|["\\%]')

# A correlation is no secret, so avoid the system call that `secrets` would make.
_random = random.Random()
os.register_at_fork(after_in_child=_random.seed)


@dataclass(frozen=True, slots=True)
class Message:
    """A body, unchanged from its source, with the identity by which a flow recognises a duplicate."""

    identity: str
    body: bytes = field(repr=False)
    content_type: str | None = None
    filename: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    values: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For templates, by placeholder: `{"partner": "acme", "header.region": "eu"}`."""
    picked_at: float | None = None
    """The time that `{date}` shows, in seconds since the epoch. Default: that of each attempt."""

    @property
    def size(self) -> int:
        return len(self.body)


def new_correlation() -> str:
    return _random.getrandbits(128).to_bytes(16).hex()


def header_value(text: str) -> str:
    """Percent-encodes whatever a header cannot carry."""
    is_plain = text.isascii() and text.isprintable() and " " not in text and "%" not in text
    return text if is_plain else quote_from_bytes(raw_bytes(text), _SAFE)


def wire_identity(identity: str) -> str:
    """An identity as the door, the journal and the log see it."""
    encoded = header_value(identity)
    return encoded if len(encoded) <= IDENTITY_LIMIT else hashlib.sha256(raw_bytes(identity)).hexdigest()


def valid_content_type(claimed: str | None) -> str:
    claimed = (claimed or "").strip()
    return claimed if CONTENT_TYPE.fullmatch(claimed) else "application/octet-stream"


def content_disposition(filename: str) -> str:
    plain = _NOT_PLAIN_IN_FILENAME.sub("_", filename)
    if plain == filename:
        return f'attachment; filename="{plain}"'
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote_from_bytes(raw_bytes(filename), '')}"


def raw_bytes(text: str) -> bytes:
    """Encodes as UTF-8, restoring the original bytes of a name that was not valid UTF-8."""
    return text.encode("utf-8", "surrogateescape")
