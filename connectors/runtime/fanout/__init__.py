"""One message as several deliveries: to several sinks, in several parts, or both.

The `Router` is the pump that faces the source. It keeps each lease, with its safety copy, and sends nothing
itself. A `Division` hands one lease's deliveries to the `Branch` of each sink, and counts them. A branch has
its own pump, and may have a `Buffer` in front of that. The `Ledger` remembers which sink has which part.
"""

from connectors.runtime.fanout.branch import Branch
from connectors.runtime.fanout.buffer import Buffer
from connectors.runtime.fanout.fan import Fan
from connectors.runtime.fanout.ledger import Ledger
from connectors.runtime.fanout.router import Router

__all__ = ["Branch", "Buffer", "Fan", "Ledger", "Router"]
