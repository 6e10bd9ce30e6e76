"""Times as an operator reads them."""

import time
from datetime import datetime


def age(moment: float | None) -> str:
    if moment is None:
        return "-"
    seconds = max(0, int(time.time() - moment))
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"


def local_time(moment: float | None) -> str:
    return "-" if moment is None else f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}"


def event_time(moment: str) -> str:
    """An event's `time`, in the local zone and to the millisecond."""
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S.%f}"[:-3]
