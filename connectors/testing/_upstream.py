"""What the suite must be able to do to the service behind a source, or to a fake of it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable


class Upstream(Protocol):
    def settings(self) -> dict[str, Any]:
        """The `[source]` table that reads this service."""

    def add(self, text: str) -> str:
        """Creates an item whose body is `text`. For an API, returns the entity's id."""


@runtime_checkable
class FallibleUpstream(Upstream, Protocol):
    """Without these two methods, the tests of an outage at the source are skipped."""

    def fail(self) -> None:
        """Ends every connection, and takes no new one."""

    def mend(self) -> None:
        """Ends the outage, with all data intact."""


class TableUpstream(Upstream, Protocol):
    """Its settings export one table, `orders`. `add` inserts a row whose only value is the text."""

    def spoil(self) -> None:
        """From now on the table cannot be read."""


class ApiUpstream(Upstream, Protocol):
    """Must serve at most 10 items a page, and keep them all in one container."""

    before_page: Callable[[], None] | None
    """Called before each page of a listing of items is made."""

    def add_together(self, texts: Sequence[str]) -> list[str]:
        """As `add`, with one time of change for all."""

    def edit(self, id: str, text: str) -> None: ...

    def delete(self, id: str) -> None: ...

    def comment(self, id: str, text: str) -> None: ...

    def delete_comments(self, id: str) -> None: ...

    def advance(self, seconds: float) -> None:
        """Moves the service's clock, which its `Date` header shows."""

    def throttle(self, times: int) -> None:
        """Throttles the next `times` requests, as the real service would, with a short wait."""

    def revoke(self) -> None:
        """From now on, treats the token as the real service treats an expired one."""
