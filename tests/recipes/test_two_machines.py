import pytest

from rig.replicas import wait_until_settled
from rig.scripted_door import Gate

pytestmark = pytest.mark.slow

NAMES = [f"{number}.xml" for number in range(40)]


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def machine(follow, database, inbox, door):
    """Both run on this host, so the environment gives each the name that its own host would."""
    replacements = {"/mnt/orders": inbox.path, "https://erp.example.com": door.url}
    files = {"erp.token": "a-token", "postgres.url": database.url()}
    return lambda name: follow("two-machines", replacements, files, name, {"DOORSTEP_CLUSTER__REPLICA": name})


@pytest.fixture
def both(machine, database):
    east, west = machine("east"), machine("west")
    east.run("doorstep check orders.toml")
    wait_until_settled(database, [east.start(), west.start()])
    return east, west


def put_orders(inbox):
    for name in NAMES:
        inbox.put(name, name.encode())


def test_both_deliver_and_each_file_goes_once(both, machine, inbox, door):
    put_orders(inbox)

    inbox.wait_for_names()
    assert sorted(body.decode() for body in door.bodies) == sorted(NAMES)
    for replica in both:
        replica.wait_for("delivered")
    desk = machine("desk")
    assert {"east", "west"} <= set(desk.run("doorstep status orders.toml").split())
    assert [replica.stop() for replica in both] == [0, 0]
    assert "delivered" in desk.run("doorstep trace orders.toml 1.xml")


def test_when_one_dies_the_other_sends_its_files_under_the_same_identities(both, inbox, door):
    door.answer(gate := Gate())
    put_orders(inbox)
    door.wait_for_posts(17)  # more than one machine sends at once

    both[0].kill()
    gate.release()

    inbox.wait_for_names()
    assert {body.decode() for body in door.bodies} == set(NAMES)
    assert len({post.identity for post in door.posts}) == len(NAMES) < len(door.posts)
