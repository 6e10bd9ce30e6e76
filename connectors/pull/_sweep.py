"""Lists all of a container's ids, to find what no query for changes shows."""

from typing import TYPE_CHECKING, Any

from connectors.contract import CatalogEntry
from connectors.pull._cursors import as_time
from connectors.pull._errors import PartialListingError, TransientError
from connectors.pull._ledger import Cause, Ledger
from connectors.pull._offers import stamp_of

if TYPE_CHECKING:
    from connectors.pull._connector import ApiConnector

_ALWAYS_PLAUSIBLE = 10


class ImplausibleLossError(Exception):
    pass


async def sweep(
    connector: "ApiConnector[Any]", ledger: Ledger, container: CatalogEntry, horizon: float
) -> None:
    """It only leaves hints. Each entity is fetched by itself before it counts as changed or deleted."""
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
        if container.id not in {entry.id for entry in await connector.list_catalog() if not entry.obstacle}:
            raise TransientError("it left the catalog during the sweep, so nothing is deleted")
        present = ledger.count_present(container.id)
        if vanished > max(_ALWAYS_PLAUSIBLE, connector.settings.max_loss * present):
            raise ImplausibleLossError(
                f"{vanished} of its {present} entities have vanished, which looks like lost access, so none "
                "is deleted. Restore the access; or, if they are gone, set source.max_loss = 1 and reload"
            )
        ledger.hint_vanished(container.id, mark)
    log.info("swept", container=container.name, vanished=vanished)
