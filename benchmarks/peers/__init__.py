"""The programs that Doorstep is measured against. They are installed into the user's cache folder."""

from benchmarks.peers._node_red import NODE_RED, install_node_red
from benchmarks.peers._probe import PROBE, install_probe, probe_for
from benchmarks.peers._rclone import RCLONE, install_rclone

INSTALLERS = {RCLONE: install_rclone, NODE_RED: install_node_red, PROBE: install_probe}
"""Each gives its contender, or says on standard error why it cannot and gives None."""

__all__ = ["INSTALLERS", "NODE_RED", "PROBE", "RCLONE", "probe_for"]
