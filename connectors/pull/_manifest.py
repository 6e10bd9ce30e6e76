"""What an API source declares about itself."""

import builtins
from collections.abc import Callable
from dataclasses import dataclass

from connectors.contract import Authority, Entity, Manifest
from connectors.pull._limiter import RateLimitScope
from connectors.pull._reply import Reply
from connectors.pull._settings import ApiSettings
from connectors.pull._webhook import Webhook


@dataclass(frozen=True, slots=True, kw_only=True)
class ApiManifest(Manifest):
    config: builtins.type[ApiSettings]
    yields: builtins.type[Entity] = Entity
    scope: str = "containers"
    """What the source calls its containers, such as "projects"."""
    rate_limit: float = 1
    """The initial rate, in units a second."""
    rate_limit_scope: RateLimitScope = "site"
    """What the service counts requests against, and so which daemons share a budget."""
    request_cost: float | Callable[[Reply], float] = 1
    """The units that each request costs, or a function that reads the cost from the reply."""
    webhook: Webhook | None = None
    default_authority: Authority = "normal"
