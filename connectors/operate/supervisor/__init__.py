"""`doorstep run FOLDER`: one process for each config, forked after the imports so that they share memory.

The supervisor has no thread and no event loop, which is what makes forking safe at any time. Even its
listener is a child.
"""

from connectors.operate.supervisor._supervisor import Supervisor

__all__ = ["Supervisor"]
