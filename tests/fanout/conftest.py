import pytest


@pytest.fixture
def audit(start_door):
    """A second door."""
    return start_door()


@pytest.fixture
def with_two(make_daemon, door, audit):
    """Makes a daemon whose sinks are `orders`, at `door`, and `audit`."""

    def with_two(source, orders=None, audit_keys=None, **config):
        sinks = {
            "orders": {"type": "door", **door.settings(), **(orders or {})},
            "audit": {"type": "door", "endpoint": f"{audit.url}/audit", **(audit_keys or {})},
        }
        return make_daemon(source=source, sinks=sinks, **config)

    return with_two
