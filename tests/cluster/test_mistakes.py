"""An operator's mistakes, which must not repeat, misdirect or strand a message."""

import os

import pytest

from rig.waiting import wait_until
from tests.system.operating import parked, state_becomes, status_of


def test_a_buffer_with_messages_cannot_be_removed(cluster, inbox, door):
    def sinks(**buffer):
        return {"erp": {"type": "door", **door.settings(), **buffer}}

    door.answer(503)
    cluster.configure(source=inbox.source(after="delete"), sinks=sinks(buffer="1MiB"), in_flight=4)
    (replica,) = cluster.start("a")
    inbox.put("order", b"order")
    inbox.wait_for_names()
    assert replica.stop() == 0

    replica.config["sinks"] = sinks()
    assert replica.start().wait() == 78
    assert "Put that sink's `buffer` back" in replica.log


@pytest.mark.slow
def test_a_replica_without_its_mount_is_named(cluster, inbox, door, tmp_path):
    (tmp_path / "unmounted").mkdir()
    source = inbox.source(after="delete") | {"path": "/proc/self/cwd/in"}  # Another folder for each process.
    cluster.configure(source=source, door=door.settings(), in_flight=4, lease="8s")
    replicas = [cluster.make("a"), cluster.make("b")]
    (replicas[0].folder / "in").symlink_to(inbox.path)
    (replicas[1].folder / "in").symlink_to(tmp_path / "unmounted")
    cluster.settle(*(replica.start() for replica in replicas))
    for number in range(40):
        inbox.put(f"order-{number}", b"order")

    status, code = state_becomes(replicas[0], "source unavailable")
    assert (code, "b: its folder is empty, while a sees files" in status["detail"]) == (2, True)
    assert replicas[1].stop() == 0
    inbox.wait_for_names()


@pytest.mark.parametrize("running", [True, False], ids=["it runs", "it is stopped"])
def test_another_connector_of_the_same_name_gets_no_say(cluster, inbox, door, start_door, tmp_path, running):
    door.answer(422)
    cluster.configure(source=inbox.source(after="delete"), door=door.settings(), delivery={"park_after": 1})
    (replica,) = cluster.start("a")
    inbox.put("order", b"order")
    inbox.wait_for_names()
    if not running:
        assert replica.stop() == 0
    (elsewhere := tmp_path / "elsewhere").mkdir()
    other_door = start_door()
    other = cluster.make("other", source={"type": "file", "path": elsewhere}, door=other_door.settings())

    for result in (other.command("parked replay", "--all"), other.command("pause")):
        assert (result.returncode, "Another connector is named orders" in result.stderr) == (78, True)
    assert other.start().wait() == 78
    assert (other_door.posts, len(parked(replica))) == ([], 1)


@pytest.mark.parametrize("mistake", ["name", "database"])
def test_a_blank_state_is_not_taken_for_the_former_one(cluster, postgres, inbox, door, mistake):
    inbox.put("order", b"order")
    replica = cluster.configure(source=inbox.source(), door=door.settings()).make("a")
    assert replica.once() == 0
    if mistake == "name":
        replica.config["name"] = "renamed"
    else:
        (replica.folder / "postgres.url").write_text(postgres.new_database().url())

    assert (replica.once(), len(door.posts)) == (78, 1)
    assert "does not hold the state that this machine last used" in replica.log
    (replica.state_dir / "shared").unlink()
    assert (replica.once(), len(door.posts)) == (0, 2)


def test_a_path_that_the_database_cannot_index_is_passed_over(cluster, inbox, door):
    deep = inbox.path.joinpath(*(os.urandom(120).hex() for _ in range(12)))
    deep.mkdir(parents=True)
    (deep / "far").write_bytes(b"far")
    inbox.put("near", b"near")
    (replica,) = cluster.configure(source=inbox.source(recursive=True), door=door.settings()).start("a")
    wait_until(lambda: status_of(replica)[0]["passed_over"]["count"] and door.bodies, "one of each")
    assert (door.bodies, "shorten it" in replica.command("status").stdout) == ([b"near"], True)


@pytest.mark.slow
def test_a_body_that_takes_longer_than_the_lease_to_save_is_parked(cluster, inbox, door, start_proxy):
    proxy = start_proxy(cluster.database.port)
    door.answer(422)
    source, delivery = inbox.source(after="delete"), {"park_after": 1}
    cluster.configure(source=source, door=door.settings(), delivery=delivery, lease="6s")
    replica = cluster.make("a", cluster.database.url(proxy.port)).start()
    cluster.settle(replica)
    proxy.throttle(2 << 20)
    inbox.put("large", bytes(16 << 20))
    wait_until(lambda: not os.listdir(inbox.path), "the file to be parked", 90)
    assert [record["size"] for record in parked(cluster.desk)] == [16 << 20]


def test_another_machine_learns_why_the_last_replica_ended(cluster, inbox, door):
    (replica,) = cluster.configure(source=inbox.source(), door=door.settings()).start("a")
    door.answer(401)
    inbox.put("order", b"order")
    assert replica.wait() == 77
    assert "The last to fail was a: The credential" in status_of(cluster.desk)[0]["detail"]
