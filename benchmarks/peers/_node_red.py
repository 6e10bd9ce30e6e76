"""Node-RED, with no editor, listener or telemetry."""

import json
import subprocess
import time
from functools import partial
from pathlib import Path

from benchmarks.peers._flows import flow
from benchmarks.peers._peer import CACHE, Peer, output_of
from benchmarks.senders import Contender
from rig.install import INSTALL_TIMEOUT, install_once
from rig.process import Process
from rig.waiting import TIMEOUT

NODE_RED = "Node-RED"
_VERSION = "4.1.18"
_PACKAGES = [f"node-red@{_VERSION}", "stompit@1.0.0"]
_SETTINGS = """module.exports = {
  uiHost: "127.0.0.1", httpAdminRoot: false, httpNodeRoot: false,
  telemetry: {enabled: false, updateNotification: false},
  diagnostics: {enabled: false},
  externalModules: {
    autoInstall: false, palette: {allowInstall: false, allowUpdate: false}, modules: {allowInstall: false},
  },
  functionExternalModules: false, credentialSecret: false,
  functionGlobalContext: {fs: require("fs"), stompit: require("stompit")},
  logging: {console: {level: "warn"}},
};
"""


class NodeRed(Peer):
    def stop(self, timeout: float = TIMEOUT) -> int:
        time.sleep(1)  # On SIGTERM it would not settle what the door has just accepted.
        return super().stop(timeout)

    def _launch(self) -> Process:
        settings, flows = self.folder / "settings.js", self.folder / "flows.json"
        settings.write_text(_SETTINGS)
        flows.write_text(json.dumps(flow(self._job)))
        modules = self._prefix / "node_modules"
        options: list[str | Path] = ["--no-telemetry", "-s", settings, "-u", self.folder / "user", flows]
        return self._spawn(["node", modules / "node-red/red.js", *options], NODE_PATH=str(modules))


def install_node_red() -> Contender | None:
    prefix = CACHE / f"node-red-{_VERSION}"
    quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
    npm = ["npm", "install", "--prefix", str(prefix), *quietly, *_PACKAGES]
    download = partial(subprocess.run, npm, stdout=subprocess.DEVNULL, check=True, timeout=INSTALL_TIMEOUT)
    if not install_once("Node-RED with npm", prefix, download):
        return None
    return Contender(NODE_RED, f"{_VERSION} on Node.js {output_of('node', '-v')}", partial(NodeRed, prefix))
