"""Fixtures for tests that hold for both daemons."""

import pytest

from rig.feeds import FileFeed, QueueFeed


@pytest.fixture(params=["file", pytest.param("stomp", marks=pytest.mark.broker)])
def feed(request):
    """What a daemon reads: a directory, then a queue on RabbitMQ."""
    if request.param == "file":
        return FileFeed(request.getfixturevalue("inbox"))
    return QueueFeed(request.getfixturevalue("rabbitmq"))
