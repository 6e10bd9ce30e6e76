"""A real browser: Debian's Chromium, driven by Playwright."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

from rig.outside import bytes_from_npm

_AXE = "axe-core@4.14.1"
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def chromium_path() -> str | None:
    return shutil.which(os.environ.get("DOORSTEP_CHROMIUM", "chromium"))


@contextmanager
def chromium() -> Iterator[Browser]:
    """While it is open, Playwright's event loop runs in this thread, and `asyncio.run` cannot."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def axe_script() -> str | None:
    """The accessibility checker. None if it cannot be had."""
    script = bytes_from_npm(_AXE, "axe.min.js")
    return script.decode() if script else None
