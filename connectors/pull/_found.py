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
    """A listed value that changes with the item. A sweep rereads the item if this differs, or is None."""
    reached: datetime | None = None
    """Every change before this time has been yielded, so an interrupted run resumes here."""
    quiet: bool = False
    """True if the item is listed only as a precaution: it is reread only if its stamp has changed."""


@dataclass(frozen=True, slots=True)
class Touched:
    """Something attached to this item, such as a comment, has changed. Yield these before any `reached`."""

    id: str


def moment(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
