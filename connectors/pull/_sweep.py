"""Finds what no query for changes shows: entities that have gone or changed silently, and lost containers."""

from typing import Any

from connectors.contract import CatalogEntry
from connectors.pull._api import Api
from connectors.pull._cursors import Cursors, as_time
from connectors.pull._errors import PartialListingError, TransientError
from connectors.pull._ledger import Cause, Ledger
from connectors.pull._offers import stamp_of

_ALWAYS_PLAUSIBLE = 10


class ImplausibleLossError(Exception):
    pass


async def sweep(connector: Api[Any], ledger: Ledger, container: CatalogEntry, horizon: float) -> None:
    """Only leaves hints: each entity is fetched by id before it counts as changed or deleted."""
    await connector.sign_in()
    mark, log = connector.client.now, connector.context.log
    try:
        async for id, stamp in connector.list_ids(as_time(horizon), container):
            ledger.mark_listed(id, mark)
            if stamp is None or stamp_of(stamp) != ledger.known(id).stamp:
                ledger.hint([id], Cause.DOUBT)
    except PartialListingError as error:
        log.info("swept", container=container.name, detail=f"{error}, so nothing is deleted")
        return
    if vanished := ledger.count_vanished(container.id, mark):
        await connector.sign_in()
        if container.id not in {entry.id for entry in await connector.read_catalog() if not entry.obstacle}:
            raise TransientError("it left the catalog during the sweep, so nothing is deleted")
        present = ledger.count_present(container.id)
        if not _is_plausible(connector, vanished, present):
            raise ImplausibleLossError(
                f"{vanished} of its {present} entities have vanished, which looks like lost access, so none "
                "is deleted. Restore the access; or, if they are gone, set source.max_loss = 1 and reload"
            )
        ledger.hint_vanished(container.id, mark)
    log.info("swept", container=container.name, vanished=vanished)


async def retire_departed(connector: Api[Any], ledger: Ledger, cursors: Cursors) -> dict[str, str]:
    """Retires the containers that are no longer read. Returns those that are spared, with the reason."""
    if not (departed := cursors.progress.keys() - connector.scope.keys()):
        return {}
    # Check twice: one catalog may have missed a row, and a revoked token may see none.
    departed -= {entry.id for entry in await connector.read_catalog() if not connector.why_left_out(entry)}
    await connector.sign_in()
    counts = {id: ledger.count_present(id) for id in cursors.progress}
    lost, present = sum(counts[id] for id in departed), sum(counts.values())
    doubt = connector.catalog_gap
    if not (doubt or _is_plausible(connector, lost, present)):
        doubt = (
            f"that would delete {lost} of the {present} entities, which looks like lost access. Restore the "
            "access or the scope; or, to delete them, set source.max_loss = 1 and reload"
        )
    names = {id: cursors.progress[id].name for id in departed}
    if doubt:
        for id in departed:  # A container that returns is read in full, and swept.
            cursors.save(cursors.progress[id]._replace(recipe="", swept_at=0))
        return dict.fromkeys(names.values(), f"it is no longer read, but its entities stay: {doubt}")
    for id, name in names.items():
        cursors.retire(id)
        detail = f"It is no longer read, so its {counts[id]} entities are deleted."
        connector.context.log.warning("container_gone", container=name, detail=detail)
    return {}


def _is_plausible(connector: Api[Any], lost: int, present: int) -> bool:
    return lost <= max(_ALWAYS_PLAUSIBLE, connector.settings.max_loss * present)
