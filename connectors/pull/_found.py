"""What an API source's `fetch` gives."""

from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any

from connectors.contract import CatalogEntry


@dataclass(slots=True)
class Found:
    """One item as the API gave it. `complete` may add to `data`, and `normalize` reads it."""

    id: str
    """The entity's id. It must be all that `fetch_one` needs."""
    container: CatalogEntry
    data: dict[str, Any] = field(repr=False)
    _: KW_ONLY
    stamp: object = None
    """What a listing shows that changes with the item. A sweep reads again where it differs, or is None."""
    reached: datetime | None = None
    """All that changed before this time has been given, so an interrupted run goes on from here."""
    quiet: bool = False
    """It is only listed to be safe, so it is not read again unless its stamp has changed."""


@dataclass(frozen=True, slots=True)
class Touched:
    """Something that hangs on this item has changed, such as a comment. Give these before any `reached`."""

    id: str


def moment(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
