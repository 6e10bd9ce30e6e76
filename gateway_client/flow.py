"""A flow file: Markdown whose YAML frontmatter declares, among other things, the ceiling."""

import difflib
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ByteSize, TypeAdapter, ValidationError

from gateway_client.config import SettingError, invisible_hint, read_text

CEILING_KEY = "max_body_size"

MEMORY_GUARD = 128 * 1024 * 1024
"""No larger body is ever loaded, whatever the flow allows."""

_RECHECK_INTERVAL = 0.25
_TYPO_SIMILARITY = 0.85

# ByteSize ignores what it does not understand, and would read "1,048,576" as 1.
_SIZE = re.compile(r"\d+|\d+(\.\d+)?\s*[A-Za-z]+")


def read_frontmatter(path: Path) -> dict[str, Any]:
    import yaml  # Late: a connector without a flow file never needs it.
    from frontmatter.default_handlers import YAMLHandler

    text = read_text(path).lstrip()
    handler = YAMLHandler()
    try:
        keys = handler.load(handler.split(text)[0]) if handler.detect(text) else False
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SettingError(
            f"the frontmatter of {path} is not valid YAML ({error.problem}, line {line})",
            f'Write one "key: value" on each line, indented with spaces.{invisible_hint(text)}',
        ) from None
    except (yaml.YAMLError, ValueError):
        keys = False
    if keys is None:
        return {}
    if not isinstance(keys, dict):
        raise SettingError(
            f"{path} has no readable frontmatter",
            'Start the file with a line "---", then "key: value" lines, then another "---", '
            f"and save it as UTF-8.{invisible_hint(text)}",
        )
    return keys


def declared(frontmatter: dict[str, Any], path: Path, key: str) -> Any:
    """The value of `key`, or None. Other programs' keys are allowed, so only a likely typo is an error."""
    if key not in frontmatter:
        for other in map(str, frontmatter):
            if difflib.SequenceMatcher(None, _letters(other), _letters(key)).ratio() >= _TYPO_SIMILARITY:
                raise SettingError(
                    f"{path} has the key {other!a}, which has no effect",
                    f'Did you mean "{key}"? If not, add the line "{key}: null".',
                )
    return frontmatter.get(key)


def _letters(key: str) -> str:
    return "".join(filter(str.isalnum, key.casefold()))


def ceiling_in(frontmatter: dict[str, Any], path: Path, key: str = CEILING_KEY) -> int | None:
    """The largest body that the flow takes, in bytes, or None if it does not say."""
    value = declared(frontmatter, path, key)
    if value is None:
        return None
    try:
        size = int(TypeAdapter(ByteSize).validate_python(value)) if _SIZE.fullmatch(str(value)) else 0
    except ValidationError:
        size = 0
    if not size:
        raise SettingError(
            f"{key} in {path} is {value!r}, which is not a size",
            'Write bytes in plain digits, or text such as "512 KiB" or "1.5 MB".',
        )
    return size


class Ceiling:
    """A flow's ceiling, read again when its file changes. A broken file leaves the last good value."""

    def __init__(
        self, path: Path | None, key: str = CEILING_KEY, on_trouble: Callable[[str], None] | None = None
    ) -> None:
        self._path = path
        self._key = key
        self._on_trouble = on_trouble
        self._declared: int | None = None
        self._version: tuple[int, ...] | None = ()
        self._next_check = 0.0

    @property
    def bytes(self) -> int:
        if self._path and (now := time.monotonic()) >= self._next_check:
            self._next_check = now + _RECHECK_INTERVAL
            self._refresh(self._path)
        return min(self._declared or MEMORY_GUARD, MEMORY_GUARD)

    def _refresh(self, path: Path) -> None:
        try:
            stat = path.stat()
            version = (stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size)
        except OSError:
            version = None
        if version == self._version:
            return
        self._version = version
        try:
            self._declared = ceiling_in(read_frontmatter(path), path, self._key)
        except SettingError as error:
            if self._on_trouble:
                meanwhile = f"{self._declared} bytes still apply" if self._declared else "the door decides"
                self._on_trouble(f"{error} Meanwhile, {meanwhile}.")
