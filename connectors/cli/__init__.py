"""The command line. It parses and prints; the rules are in `operate` and `runtime`."""

import sys

# Hide these while structlog and httpx load: both import them for unused features, at a cost of 8 MB.
_hidden = {"rich", "click", "greenlet"} - sys.modules.keys()
sys.modules.update(dict.fromkeys(_hidden))  # type: ignore[arg-type]
try:
    import httpx  # noqa: F401
    import structlog  # noqa: F401
finally:
    for _name in _hidden:
        del sys.modules[_name]
