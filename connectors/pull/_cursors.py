"""Each container's cursor, which moves only past what has been settled."""

from datetime import UTC, datetime

from connectors.contract import CatalogEntry
from connectors.pull._ledger import Ledger, Progress
from connectors.pull._settings import ApiSettings


class Cursors:
    def __init__(self, ledger: Ledger, settings: ApiSettings) -> None:
        self.progress = ledger.containers()
        self._ledger = ledger
        self._settings = settings
        self._reached: dict[str, float] = {}
        self._unsettled: dict[str, tuple[str, float]] = {}
        """For each unsettled entity, its container and how far that had been read when the entity came."""

    def begin(self, container: CatalogEntry, now: float, own_recipe: tuple[object, ...]) -> datetime | None:
        """The time to read from. Starts over if the settings or the container now give different entities."""
        settings = self._settings
        oldest = settings.since.timestamp() if settings.since else 0
        shape = (settings.url, settings.collect.model_dump(), settings.include_restricted, settings.authority)
        recipe = repr((*shape, container.name, container.visibility, container.restricted, *own_recipe))
        progress = self.progress.get(container.id) or Progress(container.id, "", "", oldest, 0, now)
        if progress.recipe != recipe or oldest < progress.horizon or progress.cursor > now + settings.overlap:
            self._ledger.forget_stamps(container.id)
            horizon = min(oldest, progress.horizon)
            progress = progress._replace(name=container.name, recipe=recipe, horizon=horizon, cursor=0)
            self.save(progress)
        self._reached[container.id] = progress.cursor
        return as_time(max(progress.cursor - settings.overlap, oldest))

    def wait_for(self, id: str, container: str) -> None:
        self._unsettled.setdefault(id, (container, self._reached[container]))

    def reach(self, container: str, time: float) -> None:
        if time > self._reached[container]:
            self._reached[container] = time
            self._advance(container)

    def settled(self, id: str) -> None:
        if waited := self._unsettled.pop(id, None):
            self._advance(waited[0])

    def save(self, progress: Progress) -> None:
        self._ledger.save_progress(progress)
        self.progress[progress.id] = progress

    def retire(self, container: str) -> None:
        """Forgets the container's cursor. If the container returns, it is read from the beginning."""
        self._ledger.retire(container)
        del self.progress[container]
        self._unsettled = {id: waited for id, waited in self._unsettled.items() if waited[0] != container}

    def _advance(self, container: str) -> None:
        waits = (reached for holder, reached in self._unsettled.values() if holder == container)
        cursor = min((self._reached[container], *waits))
        if cursor > self.progress[container].cursor:
            self.save(self.progress[container]._replace(cursor=cursor))


def as_time(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds > 0 else None
