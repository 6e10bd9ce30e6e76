"""The command line. It parses and prints; the rules are in `operate` and `runtime`."""

import sys

# structlog and httpx load these if they can, for features never used here. That would cost a daemon 8 MB.
_hidden = {"rich", "click", "greenlet"} - sys.modules.keys()
sys.modules.update(dict.fromkeys(_hidden))  # type: ignore[arg-type]
try:
    import httpx  # noqa: F401
    import structlog  # noqa: F401
finally:
    for _name in _hidden:
        del sys.modules[_name]
