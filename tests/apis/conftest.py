import subprocess
import sys
from pathlib import Path

import pytest

from connectors.testing import Trial
from rig.apis import SITES
from tests.apis.sources import connector_for


@pytest.fixture
def start_site(cleanup, tmp_path):
    def start_site(name):
        site = cleanup.enter_context(SITES[name]())
        site.budget_dir = tmp_path
        return site

    return start_site


@pytest.fixture(params=SITES)
def site(request, start_site):
    """Each fake in turn. `pytest.mark.parametrize("site", [...], indirect=True)` chooses some."""
    return start_site(request.param)


@pytest.fixture
def trial(site, tmp_path):
    return Trial(connector_for(site.source_type), site.settings(), tmp_path / "trial")


@pytest.fixture(scope="session")
def with_github(tmp_path_factory):
    """The environment in which the example package is installed."""
    folder, package = tmp_path_factory.mktemp("plugin"), Path(__file__).parents[2] / "examples/github"
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target", folder, package]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, timeout=120)
    return {"PYTHONPATH": str(folder)}


@pytest.fixture
def make_reader(request, site, door, make_daemon):
    """Makes a real daemon for the site. Other keywords go into its `[source]`."""

    def make_reader(*, door=door, name="orders", http=None, delivery=None, **source):
        env = request.getfixturevalue("with_github") if site.source_type == "github" else None
        return make_daemon(
            name=name,
            source=site.settings(**source),
            door=door.settings(),
            http=http,
            delivery=delivery,
            env=env,
        )

    return make_reader
