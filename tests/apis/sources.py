"""The API sources' classes, and short ways to say what a test is about."""

import doorstep_github
import pytest

from connectors.contract import _registry, connector_class
from rig.apis import SITES

# Importing registered it, which other tests in this process must not see.
_registry._registered.pop("github", None)

HOUR, DAY = 3600, 86400
PAST_A_SWEEP = 30 * DAY


def connector_for(source_type):
    return doorstep_github.GitHubConnector if source_type == "github" else connector_class(source_type)


def on(*sites):
    return pytest.mark.parametrize("site", sites, indirect=True)


def quickly_on(*sites):
    """On every site, but `make test` stops at these."""
    cases = [site if site in sites else pytest.param(site, marks=pytest.mark.slow) for site in SITES]
    return on(*cases)


def bodies(trial):
    return sorted(entity["body"] for entity in trial.entities.values())


def remarks(trial, id):
    return [comment["body"] for comment in trial.entities[id]["comments"]]
