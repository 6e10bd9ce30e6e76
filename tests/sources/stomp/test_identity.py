import pytest

from connectors.sources.stomp._frames import Frame
from connectors.sources.stomp._item import StompItem

RABBIT = "T_doorstep@@session-AbC@@1"


def item(headers, identity_header=None, body=b"order"):
    return StompItem(Frame("MESSAGE", headers, body, len(body)), identity_header, lambda _: None)


@pytest.mark.parametrize(
    ("headers", "identity_header", "identity", "stable"),
    [
        ({"message-id": RABBIT, "amqp-message-id": "a", "order": "o"}, "order", "o", True),
        ({"message-id": RABBIT, "amqp-message-id": "a", "order": ""}, "order", "a", True),
        ({"message-id": RABBIT, "amqp-message-id": "a"}, None, "a", True),
        ({"message-id": RABBIT, "amqp-message-id": "1,2"}, None, "1,2", True),
        ({"message-id": RABBIT, "amqp-message-id": f"{RABBIT}7"}, None, f"{RABBIT}7", True),
        ({"message-id": RABBIT}, None, RABBIT, False),
        ({"message-id": RABBIT, "amqp-message-id": "a"}, "message-id", RABBIT, False),
        ({"message-id": "ID:host-1-2:3:-1:1:1"}, None, "ID:host-1-2:3:-1:1:1", True),
        ({"message-id": "17,4711"}, None, "4711", True),
        ({"message-id": "17,4711"}, "message-id", "4711", True),
        ({"message-id": "4711"}, None, "4711", True),
    ],
)
def test_the_identity_is_the_best_identifier_at_hand(headers, identity_header, identity, stable):
    found = item(headers, identity_header)
    assert (found.identity, found.stable) == (identity, stable)


def test_a_message_with_an_unstable_identity_is_known_again_by_its_body():
    first, again = item({"message-id": RABBIT}), item({"message-id": "T_doorstep@@session-XyZ@@5"})
    assert first.fingerprint == again.fingerprint != item({"message-id": RABBIT}, body=b"other").fingerprint


def test_messages_that_share_only_an_id_or_only_a_body_are_told_apart():
    alike = [item({"message-id": "1"}), item({"message-id": "2"}), item({"message-id": "1"}, body=b"other")]
    assert len({each.fingerprint for each in alike}) == 3


def test_twins_that_the_door_would_tell_apart_are_told_apart():
    def fingerprint(**headers):
        frame = Frame("MESSAGE", {"message-id": RABBIT, **headers}, b"order", 5)
        return StompItem(frame, None, lambda _: None, ["tenant", "redelivered"]).fingerprint

    plain = fingerprint(tenant="a")
    assert plain == fingerprint(tenant="a", redelivered="true", unforwarded="x")
    assert plain != fingerprint(tenant="b")
    assert plain != fingerprint(tenant="a", **{"content-type": "text/xml"})


@pytest.mark.parametrize(
    ("headers", "deliveries_when_accepted", "same"),
    [
        ({"amqp-message-id": "a"}, None, True),
        ({"redelivered": "false"}, 0, False),
        ({"redelivered": "true"}, 0, True),
        ({"redelivered": "true", "x-delivery-count": "20"}, 19, True),
        ({"redelivered": "true", "x-delivery-count": "20"}, 20, False),
        ({"redelivered": "true", "x-delivery-count": "20"}, None, False),
        ({"redelivered": "true", "x-delivery-count": "many"}, 0, False),
    ],
)
def test_a_twin_is_not_taken_for_a_message_that_was_accepted(headers, deliveries_when_accepted, same):
    assert item({"message-id": RABBIT, **headers}).is_same_as_accepted(deliveries_when_accepted) is same
