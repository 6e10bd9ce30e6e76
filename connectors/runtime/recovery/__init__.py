"""Protects messages from a source that withdraws them, and may then destroy them.

A broker withdraws whatever is unacknowledged when a connection ends, and a quorum queue drops a message that
was redelivered too often. So a message in trouble gets a safety copy (`copies`), its record waits for it to
return (`returns`), and the copy is sent in place of a message that is away or gone (`stand_ins`).
"""

from connectors.runtime.recovery.copies import Copies
from connectors.runtime.recovery.returns import Returns, returns_for
from connectors.runtime.recovery.stand_ins import StandIns

__all__ = ["Copies", "Returns", "StandIns", "returns_for"]
