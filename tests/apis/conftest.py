import pytest

from connectors.testing import Trial
from rig.apis import SITES
from tests.apis.sources import connector_for


@pytest.fixture(params=SITES)
def site(request, start_site):
    """Each fake in turn. `pytest.mark.parametrize("site", [...], indirect=True)` chooses some."""
    return start_site(request.param)


@pytest.fixture
def trial(site, tmp_path):
    return Trial(connector_for(site.source_type), site.settings(), tmp_path / "trial")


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
