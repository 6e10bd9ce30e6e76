import io
import zipfile

import pytest

from rig.scripted_door import Reply
from rig.waiting import wait_until

pytestmark = pytest.mark.slow

HEADER = b"id,total\n"
ORDERS = [b"%d,9.90\n" % number for number in range(1200)]
RETURNS = [b"7,1.00\n", b"8,2.00\n"]
BATCHES = [HEADER + b"".join(rows) for rows in (ORDERS[:500], ORDERS[500:1000], ORDERS[1000:], RETURNS)]


def export():
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("orders.csv", HEADER + b"".join(ORDERS))
        archive.writestr("returns.csv", HEADER + b"".join(RETURNS))
    return content.getvalue()


@pytest.fixture
def store(start_server):
    return start_server("minio")


@pytest.fixture
def recipe(follow, store, door):
    source = store.source()
    replacements = {
        "https://s3.example.com": store.url,
        '"exports"': f'"{source["bucket"]}"',
        '"doorstep"': f'"{source["access_key_id"]}"',
        "https://erp.example.com": door.url,
    }
    files = {"s3.secret": source["secret_access_key"], "erp.token": "a-token"}
    return follow("zipped-csv-in-a-bucket", replacements, files)


def test_each_batch_is_accepted_once_through_a_refusal_and_a_restart(recipe, store, door):
    store.send("PUT", "nightly/monday.zip", export())
    recipe.run("doorstep check exports.toml")
    door.answer(202, Reply(422, b"the books are closed"))

    recipe.start().wait_for("refused")

    assert recipe.stop() == 0
    assert (door.bodies, store.keys("nightly/")) == (BATCHES[:1], ["nightly/monday.zip"])

    door.answer(202)
    recipe.start()

    wait_until(lambda: not store.keys("nightly/"), "the zip to be moved")
    assert store.keys("imported/") == ["imported/monday.zip"]
    assert door.bodies == BATCHES
    assert [f"{post.method} {post.path}" for post in door.accepted] == recipe.shown("POST")
    assert recipe.prints_as_shown("doorstep trace exports.toml monday.zip")


def test_a_damaged_zip_is_held_and_none_of_it_is_sent(recipe, store, door):
    store.send("PUT", "nightly/monday.zip", export()[:-30])

    recipe.start().wait_for_state("held")

    assert "monday.zip" in recipe.run("doorstep status exports.toml", exit_code=2)
    assert (door.posts, store.keys("nightly/")) == ([], ["nightly/monday.zip"])
