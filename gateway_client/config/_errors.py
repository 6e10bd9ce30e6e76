"""Configuration errors, each with a remedy."""

from collections.abc import Mapping
from pathlib import Path


class SettingError(ValueError):
    """One wrong value. A validator that spans several keys names the wrong one in `key`."""

    def __init__(self, cause: str, remedy: str, *, key: str = "") -> None:
        super().__init__(f"{cause}. {remedy}")
        self.cause = cause
        self.remedy = remedy
        self.key = key

    def at(self, origin: Path | str, key: str = "") -> str:
        """The line to show: where, which key, the cause and the remedy."""
        dotted = ".".join(filter(None, (key, self.key)))
        return ": ".join(filter(None, (str(origin), dotted, str(self))))


class ConfigError(Exception):
    """A configuration that cannot be used. Its text has one line for each mistake."""

    def __init__(self, *lines: str, mistakes: Mapping[str, SettingError] | None = None) -> None:
        super().__init__("\n".join(lines))
        self.mistakes = dict(mistakes or {})
        """The mistakes in the file itself, by dotted key, so that a form can show each beside its field."""
