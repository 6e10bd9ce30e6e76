"""Fixtures over the rig. Whatever they start is ended with the test, or for a shared broker with the run."""

import itertools
import os
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from rig import fork_server
from rig.apis import SITES
from rig.brokers import ActiveMQ, BrokerMissingError, RabbitMQ
from rig.certificates import Certificates
from rig.chaos.disk import Disk
from rig.daemon import Daemon
from rig.dovecot import Dovecot
from rig.feeds import FileFeed, QueueFeed
from rig.inbox import Inbox
from rig.local_door import LocalDoor
from rig.nginx import Nginx
from rig.postgres import Postgres
from rig.process import tail
from rig.proxy import Proxy
from rig.scripted_door import ScriptedDoor
from rig.tinyproxy import Tinyproxy

BROKER_FIXTURES = {"rabbitmq", "activemq", "broker", "start_rabbitmq", "start_activemq", "start_broker"}
LOG_FILES = pytest.StashKey[list]()


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "broker: needs a real broker; set on any test that uses a broker fixture"
    )
    config.addinivalue_line("filterwarnings", "ignore:BlockingConnection is deprecated:DeprecationWarning")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if BROKER_FIXTURES.intersection(getattr(item, "fixturenames", ())):
            item.add_marker("broker")
        if item.get_closest_marker("slow") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(600))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    needs_server = item.get_closest_marker("broker") or "browser" in getattr(item, "fixturenames", ())
    required = needs_server and os.environ.get("DOORSTEP_REQUIRE_BROKERS") == "1"
    if required and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"DOORSTEP_REQUIRE_BROKERS=1 lets no such test skip. {report.longrepr[2]}"
    if report.failed:
        report.sections += [(f"end of {file}", tail(file)) for file in item.stash.get(LOG_FILES, [])]
    return report


@pytest.fixture(scope="session")
def shared_fork_server():
    with closing(fork_server.ForkServer()) as server:
        yield server


@pytest.fixture(autouse=True)
def fork_commands(request, shared_fork_server):
    with fork_server.using(None if request.node.get_closest_marker("cold_start") else shared_fork_server):
        yield


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def adopt(request, cleanup):
    """adopt(service) closes it after the test, and shows its log if the test fails."""

    def adopt(service):
        request.node.stash.setdefault(LOG_FILES, []).append(service.log_file)
        return cleanup.enter_context(closing(service))

    return adopt


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


# Brokers


def make_broker(kind, tmp_path_factory, **options):
    # Not under tmp_path, whose name may hold characters that the brokers' start scripts trip over.
    try:
        return kind(tmp_path_factory.mktemp(kind.__name__.lower()), **options)
    except BrokerMissingError as missing:
        pytest.skip(str(missing))


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory):
    """Shared between tests: use a new queue, and leave the broker running."""
    with make_broker(RabbitMQ, tmp_path_factory) as broker:
        yield broker


@pytest.fixture(scope="session")
def activemq(tmp_path_factory):
    """Shared between tests: use a new queue, and leave the broker running."""
    with make_broker(ActiveMQ, tmp_path_factory) as broker:
        yield broker


@pytest.fixture(params=["rabbitmq", "activemq"])
def broker(request):
    """Each shared broker in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def start_rabbitmq(adopt, tmp_path_factory):
    """Starts a private broker, which the test may configure, stop or kill."""
    return lambda **options: adopt(make_broker(RabbitMQ, tmp_path_factory, **options)).start()


@pytest.fixture
def start_activemq(adopt, tmp_path_factory):
    """Starts a private broker. A standby needs `wait=False`."""
    return lambda wait=True, **options: adopt(make_broker(ActiveMQ, tmp_path_factory, **options)).start(
        wait=wait
    )


@pytest.fixture(params=["rabbitmq", "activemq"])
def start_broker(request):
    """Starts a private broker, of each kind in turn."""
    return request.getfixturevalue(f"start_{request.param}")


# Doors and the network


@pytest.fixture
def start_door(cleanup):
    return lambda **options: cleanup.enter_context(ScriptedDoor(**options))


@pytest.fixture
def door(start_door):
    """A scripted door, listening."""
    return start_door()


@pytest.fixture
def make_local_door(adopt, tmp_path):
    """Makes a local door that is not yet started, so that it can be given credentials."""
    numbers = itertools.count(1)
    return lambda **config: adopt(LocalDoor(tmp_path / f"local-door-{next(numbers)}", **config))


@pytest.fixture
def local_door(make_local_door):
    return make_local_door().start()


@pytest.fixture
def start_proxy(cleanup):
    return lambda target_port, **options: cleanup.enter_context(Proxy(target_port, **options))


def require(server, package):
    if not server.is_installed:
        (pytest.fail if os.environ.get("DOORSTEP_REQUIRE_BROKERS") == "1" else pytest.skip)(
            f"needs {package}"
        )


@pytest.fixture
def start_nginx(adopt, tmp_path_factory):
    require(Nginx, "nginx")
    return lambda directives, **options: adopt(
        Nginx(tmp_path_factory.mktemp("nginx"), directives, **options)
    ).start()


@pytest.fixture
def dovecot(adopt, tmp_path_factory):
    require(Dovecot, "dovecot-imapd")
    return adopt(Dovecot(tmp_path_factory.mktemp("dovecot"))).start()


@pytest.fixture
def tinyproxy(adopt, tmp_path):
    require(Tinyproxy, "tinyproxy")
    return adopt(Tinyproxy(tmp_path / "tinyproxy")).start()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """Shared between tests: use a new database, and leave the server running."""
    require(Postgres, "postgresql")
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


# Fake services


@pytest.fixture
def start_site(cleanup, tmp_path):
    def start_site(name):
        site = cleanup.enter_context(SITES[name]())
        site.budget_dir = tmp_path
        return site

    return start_site


@pytest.fixture(scope="session")
def with_github(tmp_path_factory):
    """The environment in which the example package is installed."""
    folder, package = tmp_path_factory.mktemp("plugin"), Path(__file__).parents[1] / "examples/github"
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target", folder, package]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, timeout=120)
    return {"PYTHONPATH": str(folder)}


# Daemons


@pytest.fixture
def inbox(tmp_path):
    return Inbox(tmp_path / "inbox")


@pytest.fixture(params=["file", pytest.param("stomp", marks=pytest.mark.broker)])
def feed(request):
    """What a daemon reads: a directory, then a queue on RabbitMQ."""
    if request.param == "file":
        return FileFeed(request.getfixturevalue("inbox"))
    return QueueFeed(request.getfixturevalue("rabbitmq"))


@pytest.fixture
def mount_disk(cleanup, tmp_path):
    """mount_disk(size) is a file system of that many bytes, for a state directory."""

    def mount_disk(size):
        disk = cleanup.enter_context(closing(Disk(tmp_path / "disk", size)))
        if not disk.mounted:
            pytest.skip("cannot mount a tmpfs")
        return disk

    return mount_disk


@pytest.fixture
def make_daemon(adopt, tmp_path):
    """Makes a daemon that is not yet started, and retries quickly. A second one needs its own `name`."""

    def make_daemon(*, delivery=None, **config):
        delivery = {"retry_initial": "20ms", "retry_max": "200ms", **(delivery or {})}
        return adopt(Daemon(tmp_path, delivery=delivery, **config))

    return make_daemon


@pytest.fixture
def start_daemon(make_daemon):
    return lambda **config: make_daemon(**config).start()
