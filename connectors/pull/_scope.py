"""Which of the catalog's containers a config reads."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from connectors.contract import CatalogEntry
from connectors.pull._settings import ApiSettings


def why_left_out(settings: ApiSettings, entry: CatalogEntry) -> str | None:
    scope = settings.scope
    if any(_matches(pattern, entry) for pattern in scope.deny):
        return "it is in source.scope.deny"
    if scope.allow and not any(_matches(pattern, entry) for pattern in scope.allow):
        return "it is not in source.scope.allow"
    if entry.restricted and not settings.include_restricted:
        return "it is restricted; set source.include_restricted to read it"
    return entry.obstacle or None


def unmet_wishes(settings: ApiSettings, catalog: Iterable[CatalogEntry]) -> dict[str, str]:
    """Each entry of the allow list that gives nothing to read, and why."""
    unmet = {}
    for pattern in settings.scope.allow:
        reasons = [why_left_out(settings, entry) for entry in catalog if _matches(pattern, entry)]
        if all(reasons):
            unknown = "nothing that this account sees has that name or id; see `doorstep catalog`"
            unmet[pattern] = next(filter(None, reasons), unknown)
    return unmet


def _matches(pattern: str, entry: CatalogEntry) -> bool:
    pattern = pattern.strip().removeprefix("#").casefold()
    return any(fnmatchcase(text.casefold(), pattern) for text in (entry.name, entry.id))
