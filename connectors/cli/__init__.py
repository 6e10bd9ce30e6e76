"""The command line. It parses and prints; the rules are in `operate` and `runtime`."""

import sys

# structlog loads rich if it can, for tracebacks that are never logged here. That would cost a daemon 5 MB.
if "rich" not in sys.modules:
    sys.modules["rich"] = None  # type: ignore[assignment]
    try:
        import structlog  # noqa: F401
    finally:
        del sys.modules["rich"]
