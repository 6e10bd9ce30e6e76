"""What the STOMP tests look at: a daemon's store, and its side of a recorded connection."""

import re
from contextlib import closing

from connectors.runtime.store import Kind, Store


def records(daemon, kind):
    with closing(Store(daemon.state_dir / "parked.db", read_only=True)) as store:
        return store.of_kind(kind)


def stored_bodies(daemon, kind):
    """For a store that is at rest: a record may otherwise go between the two reads."""
    with closing(Store(daemon.state_dir / "parked.db", read_only=True)) as store:
        return [store.read(record) for record in store.of_kind(kind)]


def is_store_empty(daemon):
    return not any(records(daemon, kind) for kind in (Kind.COPY, Kind.PARKED))


def commands(proxy, connection=None):
    return re.findall(r"(?:^|\0)\n*([A-Z]+)\n", proxy.passed("to_server", connection).decode())


def prefetches(proxy):
    """Of each subscription so far."""
    return [int(count) for count in re.findall(rb"\nprefetch-count:(\d+)", proxy.passed("to_server"))]


def beats(proxy, direction="to_server"):
    return sum(not chunk.data.strip(b"\n") for chunk in proxy.traffic if chunk.direction == direction)


def refusing(*bodies, status=422):
    """A door's answer: that status for these bodies, and acceptance for the rest."""
    return lambda post: status if post.body in bodies else 202
