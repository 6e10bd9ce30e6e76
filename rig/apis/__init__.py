"""Stateful fakes of the services that the API sources read."""

from rig.apis._confluence import ConfluenceCloud, ConfluenceDataCenter
from rig.apis._github import GitHub
from rig.apis._gitlab import GitLab
from rig.apis._jira import JiraCloud, JiraDataCenter
from rig.apis._server import Request, Response
from rig.apis._site import Site
from rig.apis._slack import Slack

SITES: dict[str, type[Site]] = {
    "jira-cloud": JiraCloud,
    "jira-dc": JiraDataCenter,
    "confluence-cloud": ConfluenceCloud,
    "confluence-dc": ConfluenceDataCenter,
    "gitlab": GitLab,
    "slack": Slack,
    "github": GitHub,
}

__all__ = [
    "SITES",
    "ConfluenceCloud",
    "ConfluenceDataCenter",
    "GitHub",
    "GitLab",
    "JiraCloud",
    "JiraDataCenter",
    "Request",
    "Response",
    "Site",
    "Slack",
]
