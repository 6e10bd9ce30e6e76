"""What API sources share: the client and its limiter, paging, cursors, sweeps and webhooks."""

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
from connectors.pull._settings import ApiSettings
from connectors.pull._webhook import STANDARD_WEBHOOKS, Delivery, Proof, Signature, StaticToken, Webhook

__all__ = [
    "STANDARD_WEBHOOKS",
    "ApiConnector",
    "ApiManifest",
    "ApiSettings",
    "Client",
    "Delivery",
    "Found",
    "NotFoundError",
    "Page",
    "Pages",
    "Params",
    "PartialListingError",
    "Proof",
    "RefusedError",
    "Reply",
    "Row",
    "Signature",
    "StaticToken",
    "ThrottledError",
    "Touched",
    "TransientError",
    "Webhook",
    "all_rows",
    "by_link",
    "by_offset",
    "by_token",
    "by_update_time",
    "moment",
    "steady_rows",
]
