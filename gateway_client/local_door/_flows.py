"""The flow files: what each declares, read again when it changes."""

import errno
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jmespath
from jmespath.parser import ParsedResult

from gateway_client.config import SettingError
from gateway_client.flow import MEMORY_GUARD, ceiling_in, declared, read_frontmatter
from gateway_client.local_door._rejection import RejectionError
from gateway_client.local_door._watched import Watched


class Rule(NamedTuple):
    expression: ParsedResult
    message: str


@dataclass(frozen=True)
class Flow:
    name: str
    ceiling: int
    rules: list[Rule]
    filter: ParsedResult | None
    dedup_key: ParsedResult | Literal["identity"] | None
    replays_duplicates: bool


class Flows:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[str, Watched[Flow]] = {}

    def get(self, name: str) -> Flow:
        watched = self._known.get(name) or self._watch(name)
        try:
            flow = watched.get()
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENAMETOOLONG):
                raise RejectionError(404, f"There is no flow {name!r}. Create {error.filename}.") from None
            raise RejectionError(
                503, f"Cannot read {error.filename} ({error.strerror}). Mend flows_dir."
            ) from None
        except SettingError as error:
            raise RejectionError(503, f"The flow {name!r} is broken: {error}") from None
        self._known[name] = watched  # Cached only now, so that unknown names take no memory.
        return flow

    def _watch(self, name: str) -> Watched[Flow]:
        if "/" in name or name.startswith(".") or not name or not name.isprintable():
            raise RejectionError(404, f"{name!r} cannot name a flow. Use a flow file's name, less the .md.")
        path = self._folder / f"{name}.md"
        return Watched(path, lambda: _read(name, path))


def _read(name: str, path: Path) -> Flow:
    if not stat.S_ISREG(path.stat().st_mode):
        raise SettingError(f"{path} is not a regular file", "Replace it with a Markdown file.")
    keys = read_frontmatter(path)
    for key in ("validate", "filter", "dedup_key", "on_duplicate"):
        declared(keys, path, key)
    on_duplicate = keys.get("on_duplicate") or "replay"
    if on_duplicate not in ("replay", "stop"):
        raise SettingError(f"on_duplicate in {path} is {on_duplicate!r}", 'Write "replay" or "stop".')

    def optional(key: str) -> ParsedResult | None:
        return None if keys.get(key) is None else _compiled(keys[key], key, path)

    return Flow(
        name=name,
        ceiling=min(ceiling_in(keys, path) or MEMORY_GUARD, MEMORY_GUARD),
        rules=_rules(keys.get("validate") or [], path),
        filter=optional("filter"),
        dedup_key="identity" if keys.get("dedup_key") == "identity" else optional("dedup_key"),
        replays_duplicates=on_duplicate == "replay",
    )


def _rules(entries: Any, path: Path) -> list[Rule]:
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and entry.keys() == {"expression", "message"} for entry in entries
    ):
        raise SettingError(
            f"validate in {path} is not a list of rules",
            'Write each as "- expression: JMESPATH", with "message: TEXT" on the line below.',
        )
    return [Rule(_compiled(e["expression"], "validate", path), str(e["message"])) for e in entries]


def _compiled(expression: object, key: str, path: Path) -> ParsedResult:
    if not isinstance(expression, str):
        raise SettingError(f"{key} in {path} is not text", "Put the JMESPath expression in quotes.")
    try:
        return jmespath.compile(expression)
    except (ValueError, RecursionError):
        raise SettingError(
            f"{key} in {path} is {expression!r}, which is not valid JMESPath",
            "Correct it; text goes in single quotes and numbers in backticks: kind == 'a' && total > `0`.",
        ) from None
