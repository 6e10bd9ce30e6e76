"""Which names in its directory a connector needs, and whether it removes them."""

import glob
import re
from typing import NamedTuple, Self

from connectors.contract import SettingError
from connectors.folders._globs import Selection, common_name, tokens
from connectors.folders._names import DEFAULT_EXCLUDES
from connectors.folders._settings import FolderSettings

_DEFAULT_EXCLUDES = [
    re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", pattern.lower())
    for pattern in DEFAULT_EXCLUDES
]


class Reach(NamedTuple):
    after: str
    include: list[str]
    exclude: list[str]
    default_excludes: bool
    marker: str | None

    @classmethod
    def of(cls, settings: FolderSettings) -> Self:
        """With `recursive`, this errs towards reporting a clash, since a `*` here matches a slash too."""
        include = settings.include
        if settings.recursive:
            at_any_depth = [f"*/{pattern}" for pattern in include if "/" not in pattern]
            include = [*(pattern.strip("/").replace("**/", "*") for pattern in include), *at_any_depth]
        exclude = settings.exclude
        if settings.recursive:
            exclude = [*exclude, *(f"{pattern.strip('/')}/*" for pattern in exclude)]
        return cls(settings.after, include, exclude, settings.default_excludes, settings.marker)

    @classmethod
    def clash_between(
        cls, ours: FolderSettings, here: str, theirs: FolderSettings, there: str, whose: str
    ) -> SettingError | None:
        """`here` and `there` are the two connectors' folders. One may lie below the other."""
        reach, other = cls.of(ours), cls.of(theirs)
        here, there = here.rstrip("/"), there.rstrip("/")
        if there.startswith(f"{here}/") and ours.would_scan(ours.path_of(below := there[len(here) + 1 :])):
            other = other._below(below)
        elif here.startswith(f"{there}/") and theirs.would_scan(
            theirs.path_of(below := here[len(there) + 1 :])
        ):
            reach = reach._below(below)
        elif here != there:
            return None
        return reach.clash(other, whose)

    def _below(self, folder: str) -> Self:
        """This reach as seen from a parent directory, in which this connector's folder is `folder`."""
        prefix = f"{glob.escape(folder)}/"
        return self._replace(
            include=[prefix + g for g in self.include], exclude=[prefix + g for g in self.exclude]
        )

    def clash(self, other: "Reach", whose: str) -> SettingError | None:
        """Why the two cannot share a directory, if one can remove what the other has yet to read."""
        if self.after == other.after == "keep":
            return None
        names = (common_name(ours, theirs) for ours in self._needs() for theirs in other._needs())
        if not (name := next(filter(None, names), None)):
            return None
        harm = f"this one can {self.after} before that one has read it"
        if self.after == "keep":
            harm = f"that one can {other.after} before this one has read it"
        return SettingError(
            f"is also read by {whose}, and both want a name such as {name!r}, which {harm}",
            'Set after = "keep" in both, part them with include and exclude, or have one move its files to '
            "a directory that the other reads.",
            key="source.path",
        )

    def _needs(self) -> list[Selection]:
        """The names that the connector needs: its files, and their markers."""
        exclude = self.exclude + (_DEFAULT_EXCLUDES if self.default_excludes else [])
        if not self.marker:
            return [Selection(self.include, exclude)]
        before, field, after = map(glob.escape, re.split(r"\{(\w+)\}", self.marker))
        files = marked = Selection(self.include, [*exclude, f"{before}?*{after}"])
        if field == "stem":
            # A stem is never empty. Of the exclusions, only those that match any ending can rule out a stem.
            whole = ["", *(pattern for pattern in exclude if pattern.endswith("*"))]
            marked = Selection([stem for pattern in self.include for stem in _stems(pattern)], whole)
        return [files, Selection(*([before + pattern + after for pattern in part] for part in marked))]


def _stems(pattern: str) -> list[str]:
    """Globs for the stems of the names that match: the last dot may be in any token that can match one."""
    parts = tokens(pattern)
    stems = []
    for position, token in reversed(list(enumerate(parts))):
        if token in ("*", "?", ".") or len(token) > 1:
            stems.append("".join(parts[: position + (token == "*")]))
        if token == "." and position:
            return stems
    return [*stems, pattern]
