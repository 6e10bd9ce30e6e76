"""Speeds up the imports, which take most of the time of a short command."""

import gc
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, ModuleType


@contextmanager
def without_collections() -> Iterator[None]:
    """Pauses the garbage collector, since importing makes many objects and little garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def find_modules_by_name() -> None:
    """Speeds up `inspect.getmodule`, which pydantic calls before Python 3.13 to read docstrings.

    The original resolves the path of every loaded module, though a frame already has its module's name.
    """
    by_path = inspect.getmodule

    def getmodule(thing: object, filename: str | None = None) -> ModuleType | None:
        if isinstance(thing, FrameType) and (module := sys.modules.get(thing.f_globals.get("__name__", ""))):
            return module
        return by_path(thing, filename)

    if sys.version_info < (3, 13):
        inspect.getmodule = getmodule  # type: ignore[assignment]
