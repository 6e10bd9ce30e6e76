"""What shortens a command's start, which is most of the time that a short one takes."""

import gc
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, ModuleType


@contextmanager
def without_collections() -> Iterator[None]:
    """Importing makes many objects and little garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def find_modules_by_name() -> None:
    """Before Python 3.13, pydantic asks for frames' modules, to read the docstrings of settings.

    `inspect` answers by resolving the path of every loaded module, though the frame has the module's name.
    """
    by_path = inspect.getmodule

    def getmodule(thing: object, filename: str | None = None) -> ModuleType | None:
        if isinstance(thing, FrameType) and (module := sys.modules.get(thing.f_globals.get("__name__", ""))):
            return module
        return by_path(thing, filename)

    if sys.version_info < (3, 13):
        inspect.getmodule = getmodule  # type: ignore[assignment]
