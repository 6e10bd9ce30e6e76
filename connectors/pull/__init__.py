"""What scheduled sources share: the client and its limiter, paging, cursors, sweeps, webhooks and exports."""

from connectors.pull._client import Client, Params
from connectors.pull._connector import ApiConnector
from connectors.pull._errors import (
    NotFoundError,
    PartialListingError,
    RefusedError,
    ThrottledError,
    TransientError,
)
from connectors.pull._found import Found, Touched, moment
from connectors.pull._manifest import ApiManifest
from connectors.pull._paging import (
    Page,
    Pages,
    Row,
    all_rows,
    by_link,
    by_offset,
    by_token,
    by_update_time,
    steady_rows,
)
from connectors.pull._reply import Reply
from connectors.pull._settings import ApiSettings, NetworkSettings, check_token
from connectors.pull._table_entries import NOT_SECRET, ColumnTypes, query_in_long_form
from connectors.pull._table_ledger import Published
from connectors.pull._table_settings import TableSourceSettings
from connectors.pull._tables import Export, TableConnector
from connectors.pull._threads import in_own_thread
from connectors.pull._webhook import STANDARD_WEBHOOKS, Delivery, Proof, Signature, StaticToken, Webhook

__all__ = [
    "NOT_SECRET",
    "STANDARD_WEBHOOKS",
    "ApiConnector",
    "ApiManifest",
    "ApiSettings",
    "Client",
    "ColumnTypes",
    "Delivery",
    "Export",
    "Found",
    "NetworkSettings",
    "NotFoundError",
    "Page",
    "Pages",
    "Params",
    "PartialListingError",
    "Proof",
    "Published",
    "RefusedError",
    "Reply",
    "Row",
    "Signature",
    "StaticToken",
    "TableConnector",
    "TableSourceSettings",
    "ThrottledError",
    "Touched",
    "TransientError",
    "Webhook",
    "all_rows",
    "by_link",
    "by_offset",
    "by_token",
    "by_update_time",
    "check_token",
    "in_own_thread",
    "moment",
    "query_in_long_form",
    "steady_rows",
]
