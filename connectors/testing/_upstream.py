"""What the suite must be able to do to the service behind a source, or to a fake of it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable


class Upstream(Protocol):
    def settings(self) -> dict[str, Any]:
        """The `[source]` table that reads it."""

    def add(self, text: str) -> str:
        """Makes an item whose body is `text`. For an API, it gives the entity's id."""


@runtime_checkable
class FallibleUpstream(Upstream, Protocol):
    """Without these two, the tests of an outage at the source are skipped."""

    def fail(self) -> None:
        """Ends every connection, and takes no new one."""

    def mend(self) -> None:
        """It serves again, with all that it had."""


class TableUpstream(Upstream, Protocol):
    """Its settings export one table, `orders`, and `add` gives that a row whose only value is the text."""

    def spoil(self) -> None:
        """From now on the table cannot be read."""


class ApiUpstream(Upstream, Protocol):
    """It serves at most 10 items a page, and keeps them all in one container."""

    before_page: Callable[[], None] | None
    """Called before each page of a listing of items is made."""

    def add_together(self, texts: Sequence[str]) -> list[str]:
        """As `add`, with one time of change for all."""

    def edit(self, id: str, text: str) -> None: ...

    def delete(self, id: str) -> None: ...

    def comment(self, id: str, text: str) -> None: ...

    def delete_comments(self, id: str) -> None: ...

    def advance(self, seconds: float) -> None:
        """Moves its clock, which its `Date` header shows."""

    def throttle(self, times: int) -> None:
        """Answers so many requests with its usual throttling, and a short wait."""

    def revoke(self) -> None:
        """From now on it treats the token as the real service treats an expired one."""
