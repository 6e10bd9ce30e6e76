import os

import pytest

from connectors.contract import connector_class
from connectors.testing import Trial
from rig.folders import SERVERS, Tree


def require(kind):
    if not kind.is_installed():
        (pytest.fail if os.environ.get("DOORSTEP_REQUIRE_BROKERS") == "1" else pytest.skip)(
            f"needs {kind.__name__}"
        )


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """Each is started when it is first asked for. Use a new place, and leave the server running."""
    started = {}

    def shared_server(name):
        if name not in started:
            require(SERVERS[name])
            started[name] = SERVERS[name](tmp_path_factory.mktemp(name))
            started[name].start()
        return started[name]

    yield shared_server
    for server in started.values():
        server.close()


@pytest.fixture
def start_server(adopt, tmp_path_factory):
    """Starts a private one."""

    def start_server(name, **options):
        require(SERVERS[name])
        return adopt(SERVERS[name](tmp_path_factory.mktemp(name), **options)).start()

    return start_server


@pytest.fixture
def place(request, shared_server, tmp_path):
    """On the server that the test is parametrized with, or by default on this machine."""
    if (name := getattr(request, "param", "local")) == "local":
        return Tree(tmp_path / "place", str(tmp_path / "place"), {"type": "file"})
    return shared_server(name).new_place()


@pytest.fixture
def trial_at(tmp_path):
    def trial_at(place, **more):
        settings = {"min_age": 0, "poll_interval": "50ms", **place.settings(), **more}
        given = {key: value for key, value in settings.items() if value is not None}
        return Trial(connector_class(settings["type"]), given, tmp_path / "trial")

    return trial_at


@pytest.fixture
def daemon_at(make_daemon, door):
    def daemon_at(place, in_flight=1, **more):
        source = {"min_age": 0, "poll_interval": "50ms", **place.settings(), **more}
        delivery = {"in_flight": in_flight}
        return make_daemon(source=source, door=door.settings(), delivery=delivery, run_with="doorstep-file")

    return daemon_at
