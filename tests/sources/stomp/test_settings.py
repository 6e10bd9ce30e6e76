import pytest

from connectors.runtime.settings import load_settings
from gateway_client.config import ConfigError


@pytest.fixture
def load(make_daemon):
    def load(**source):
        source = {"type": "stomp", "brokers": ["127.0.0.1:61613"], "queue": "/queue/orders", **source}
        door = {"url": "http://127.0.0.1:8080", "flow": "orders", "token": "token"}
        return load_settings(make_daemon(source=source, door=door).config_file).source

    return load


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"brokers": []}, "source.brokers"),
        ({"brokers": ["stomp://127.0.0.1:61613"]}, "no scheme"),
        ({"queue": "/queue/orders\n"}, "source.queue.*line break"),
        ({"queue": "/topic/orders"}, "source.queue.*durable_subscription"),
        ({"queue": "/queue/orders,/topic/news"}, "source.queue.*lists a topic"),
        ({"login": "a\npasscode:b"}, "source.login.*line break"),
        ({"login": "a", "passcode": "b\nhost:c"}, "source.passcode.*line break"),
        ({"passcode": "secret"}, "source.login.*needs its login"),
        ({"subscribe_headers": {"ack": "auto"}}, "ack is the connector's to set"),
        ({"subscribe_headers": {"prefetch-count": 9}}, "follows delivery.in_flight"),
        ({"subscribe_headers": {"exclusive": True}}, "exclusive has RabbitMQ delete the queue"),
        ({"subscribe_headers": {"x-single-active-consumer": True}}, "Declare the queue with that"),
        ({"forward_headers": ["a b"]}, "cannot name an HTTP header"),
        ({"tls": {"ca_file": "missing.pem"}}, "source.tls.ca_file.*cannot load"),
    ],
)
def test_a_wrong_setting_is_named_with_its_cause(load, source, words):
    with pytest.raises(ConfigError, match=words):
        load(**source)


def test_one_broker_needs_no_list(load):
    assert load(brokers="127.0.0.1:61614").brokers == [("127.0.0.1", 61614)]


def test_subscribe_headers_may_be_numbers_and_booleans(load):
    headers = load(subscribe_headers={"x-priority": 5, "activemq.exclusive": True}).subscribe_headers
    assert headers == {"x-priority": "5", "activemq.exclusive": "true"}
