import pytest

from rig.brokers import Message
from rig.ports import HOST, Ports
from rig.scripted_door import Reply


@pytest.fixture
def queue(activemq):
    return activemq.new_queue()


@pytest.fixture
def recipe(follow, activemq, queue, door, cleanup):
    """Its first broker is down."""
    cleanup.callback((ports := Ports()).close)
    replacements = {
        "mq1.example.com:61613": f"{HOST}:{ports.reserve()}",
        "mq2.example.com:61613": activemq.address,
        "/queue/orders": queue.destination,
        "https://erp.example.com": door.url,
    }
    files = {"activemq.passcode": "a-passcode", "erp.token": "a-token"}
    return follow("activemq-order-by-customer", replacements, files)


def orders_of(customer, door):
    return [int(post.body) for post in door.accepted if post.path == f"/customers/{customer}/orders"]


@pytest.mark.slow
def test_each_customers_orders_keep_their_sequence_and_a_bad_one_stops_only_its_own(
    recipe, activemq, queue, door
):
    customers = ["acme", "bolt", "zeta"]
    activemq.publish_many(
        queue, [Message(b"%d" % n, headers={"customer": name}) for n in range(20) for name in customers]
    )
    door.answer(lambda post: Reply(422, b"no total") if "acme" in post.path and post.body == b"5" else 202)
    recipe.run("doorstep check orders.toml")

    recipe.start().wait_for_state("held")

    door.wait_for_accepted(45)
    assert [orders_of(name, door) for name in customers] == [[*range(5)], [*range(20)], [*range(20)]]
    assert "422 no total" in recipe.run("doorstep status orders.toml", exit_code=2)

    recipe.run("doorstep park orders.toml")
    door.wait_for_accepted(59)
    door.answer(202)
    recipe.run("doorstep parked replay orders.toml --all")

    assert orders_of("acme", door) == [*range(5), *range(6, 20), 5]
    assert len({post.identity for post in door.accepted}) == 60
    assert {post.headers["content-type"] for post in door.accepted} == {"application/json"}
    assert (recipe.stop(), activemq.drain(queue)) == (0, [])


def test_an_order_without_a_customer_is_held_and_not_sent(recipe, activemq, queue, door):
    activemq.publish(queue, b"1")

    recipe.start().wait_for_state("held")

    assert "{header.customer}" in recipe.run("doorstep status orders.toml", exit_code=2)
    recipe.run("doorstep park orders.toml")
    assert (recipe.stop(), activemq.drain(queue), door.posts) == (0, [], [])
