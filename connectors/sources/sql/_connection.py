"""A database's connection string, which is a secret as a whole and in its password."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from connectors.contract import SettingError

_PAIR = re.compile(
    r"""(\w+)\s*=\s*('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?:\\.|[^\s\\'"])(?:\\.|[^\s\\])*)\s*"""
)
_PASSWORD_KEYS = ("password", "passwd", "sslpassword")
_SCHEMES = ("postgres", "postgresql", "mysql")


@dataclass(frozen=True)
class Connection:
    text: str = field(repr=False)
    passwords: tuple[str, ...] = field(repr=False)
    """The passwords, spelt as in the text."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Refuses a string that a driver would split inside the password: its error would quote a part."""
        pairs = _url_pairs(text) if _is_url(text) else _plain_pairs(text)
        return cls(text, tuple(value for key, value in pairs if key.lower() in _PASSWORD_KEYS and value))

    def with_default(self, key: str, value: int) -> str:
        if re.search(rf"\b{key}\s*=", self.text):
            return self.text
        separator = ("&" if "?" in self.text else "?") if _is_url(self.text) else " "
        return f"{self.text}{separator}{key}={value}"

    @property
    def spellings(self) -> list[str]:
        """Every form to mask, longest first, so that masking a short one leaves no part of a longer one."""
        plain = [unquote(p) if _is_url(self.text) else _unescaped(p) for p in self.passwords]
        forms = {self.text, *self.passwords, *plain, *(quote(password, safe="") for password in plain)}
        return sorted(
            filter(None, forms | {form.replace("'", "''") for form in forms}), key=len, reverse=True
        )


def _is_url(text: str) -> bool:
    return bool(re.match(r"[\w+:]+://", text))


def _url_pairs(text: str) -> list[tuple[str, str]]:
    if text.partition("://")[0] not in _SCHEMES:
        raise SettingError("has an unknown scheme", "Start it with postgresql:// or mysql://.")
    with suppress(ValueError):
        url = urlsplit(text, allow_fragments=False)
        if text.count("@") == url.netloc.count("@") <= 1 and not re.search(r"\s|%(?![0-9a-fA-F]{2})", text):
            options = [option.partition("=")[::2] for option in url.query.split("&")]
            return [("password", url.password or ""), *options]
    raise SettingError(
        "is not a valid URL", "In the user and password, write @ as %40, / as %2F, ? as %3F and % as %25."
    )


def _plain_pairs(text: str) -> list[tuple[str, str]]:
    if _PAIR.sub("", text):
        raise SettingError(
            "is not a connection string",
            'Write "postgresql://USER:PASSWORD@HOST/DATABASE", or pairs such as "host=HOST user=USER", '
            "with quotes around a value that has a space.",
        )
    return _PAIR.findall(text)


def _unescaped(value: str) -> str:
    return re.sub(r"\\(.)", r"\1", value[1:-1] if value[0] in "'\"" else value)
