"""Every source passes the suite that a plugin's author gets."""

from types import SimpleNamespace

import pytest

from connectors.contract import connector_class
from connectors.testing import ApiConformance, SourceConformance
from tests.apis.sources import connector_for, quickly_on


@quickly_on("jira-cloud", "confluence-cloud", "gitlab", "slack", "github")
class TestApiSources(ApiConformance):
    @pytest.fixture
    def upstream(self, site):
        self.connector = connector_for(site.source_type)
        return site


class TestFile(SourceConformance):
    connector = connector_class("file")

    @pytest.fixture
    def upstream(self, inbox):
        return SimpleNamespace(settings=inbox.source, add=lambda text: inbox.put(text, text.encode()))


class TestStomp(SourceConformance):
    connector = connector_class("stomp")

    @pytest.fixture
    def upstream(self, broker, start_proxy):
        queue, proxy = broker.new_queue(), start_proxy(broker.port)
        return SimpleNamespace(
            settings=lambda: broker.source(queue, brokers=[proxy.address]),
            fail=proxy.stop,
            mend=proxy.start,
            add=lambda text: broker.publish(queue, text.encode(), id=text),
        )
