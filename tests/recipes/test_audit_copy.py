import re

import pytest

INVOICES = [b"<one/>", b"<two/>", b"<three/>"]


@pytest.fixture
def archive(start_door):
    return start_door()


@pytest.fixture
def recipe(follow, inbox, door, archive):
    for number, body in enumerate(INVOICES, 1):
        inbox.put(f"{number}.xml", body)
    urls = {"https://erp.example.com": door.url, "https://archive.example.com": archive.url}
    tokens = {"erp.token": "a-token", "archive.token": "another-token"}
    return follow("audit-copy", {"/srv/invoices": inbox.path, **urls}, tokens)


@pytest.mark.slow
def test_copies_outlast_the_archives_outage_and_a_crash_while_the_erp_goes_on(recipe, inbox, door, archive):
    recipe.run("doorstep check invoices.toml")
    archive.stop()

    recipe.start().wait_for_state("door unavailable")

    inbox.wait_for_names()
    assert (door.bodies, archive.bodies) == (INVOICES, [])
    assert re.search(r"erp .*\n *audit ", recipe.run("doorstep status invoices.toml", exit_code=2))
    assert recipe.prints_as_shown("doorstep trace invoices.toml 1.xml")

    recipe.kill()
    archive.start()
    recipe.start()

    copies = archive.wait_for_accepted(3)
    assert [(copy.body, copy.identity, copy.correlation) for copy in copies] == [
        (post.body, post.identity, post.correlation) for post in door.posts
    ]
    assert copies[0].method == "PUT"
    assert re.fullmatch(rf"/invoices/[\d-]{{10}}/{copies[0].correlation}/1\.xml", copies[0].path)


def test_parking_a_refused_copy_lets_the_later_ones_go(recipe, archive):
    archive.answer(lambda post: 422 if post.body == INVOICES[0] else 201)
    recipe.start().wait_for_state("held")

    recipe.run("doorstep park invoices.toml --sink audit")

    assert [copy.body for copy in archive.wait_for_accepted(2)] == INVOICES[1:]
