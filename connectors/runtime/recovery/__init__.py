"""All that follows from a source which takes messages back, and may then destroy them.

A broker takes back whatever is unacknowledged when a connection ends, and a quorum queue drops a message
that has come back too often. So a message in trouble gets a safety copy (`copies`), its record waits for
it to return (`returns`), and a copy stands in for a message that is away or gone (`stand_ins`).
"""

from connectors.runtime.recovery.copies import Copies
from connectors.runtime.recovery.returns import Returns, returns_for
from connectors.runtime.recovery.stand_ins import StandIns

__all__ = ["Copies", "Returns", "StandIns", "returns_for"]
